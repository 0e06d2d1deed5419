// Two kinds of chart over five minutes. A point is an object whose keys are the classes of its series.
import { shape } from "./dom.js";

const [LEFT, TOP, BOTTOM] = [52, 8, 20];

export function drawBars(svg, points, label, description) {
  const most = Math.max(...points.map((point) => Object.values(point).reduce((sum, value) => sum + value)));
  const step = [1, 2, 4, 6, 10]
    .map((each) => each * 10 ** Math.floor(Math.log10(most || 1)))
    .find((top) => top >= most);
  const top = Math.max(1, step);
  const { axes, x, y, width } = frame(svg, points, [0, top / 2, top], (value) => value / top, label);
  const bars = points.flatMap((point, index) => {
    let below = 0;
    return Object.entries(point)
      .filter(([, value]) => value > 0)
      .map(([series, value]) => {
        const [base, tip] = [y(below), y((below += value))];
        return shape("rect", {
          class: series,
          x: x(index) - width * 0.36,
          y: tip,
          width: width * 0.72,
          height: base - tip,
        });
      });
  });
  paint(svg, description, axes, bars);
}

/** The scale is logarithmic, since one gateway has calls of a millisecond and of minutes. */
export function drawLines(svg, points, label, description) {
  const powers = points.flatMap((point) => Object.values(point).filter(Boolean).map(Math.log10));
  const low = powers.length > 0 ? Math.floor(Math.min(...powers)) : 0;
  const high = Math.max(low + 2, Math.ceil(Math.max(low, ...powers)));
  const ticks = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index));
  const { axes, x, y } = frame(
    svg,
    points,
    ticks,
    (value) => Math.max(0, Math.log10(value) - low) / (high - low),
    label,
  );
  const lines = Object.keys(points[0])
    .reverse()
    .map((series) => {
      // A step of no length shows a point that has no neighbours.
      const steps = points.map(({ [series]: value }, index) =>
        value === undefined ? "" : `${points[index - 1]?.[series] === undefined ? "M" : "L"}${x(index)} ${y(value)}h0`,
      );
      return { class: series, d: steps.join("") };
    })
    .filter(({ d }) => d !== "")
    .map((line) => shape("path", line));
  paint(svg, description, axes, lines);
}

function frame(svg, points, ticks, shareOf, label) {
  const { width: right, height } = svg.getBoundingClientRect();
  const width = Math.max(0, right - LEFT) / points.length;
  const y = (value) => height - BOTTOM - shareOf(value) * (height - BOTTOM - TOP);
  const times = [
    ["5 min ago", LEFT, "start"],
    ["now", right, "end"],
  ];
  const axes = [
    ...ticks.flatMap((tick) => [
      shape("line", { x1: LEFT, x2: right, y1: y(tick), y2: y(tick) }),
      shape("text", { x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" }, label(tick)),
    ]),
    ...times.map(([text, x, anchor]) => shape("text", { x, y: height - 3, "text-anchor": anchor }, text)),
  ];
  return { axes, x: (index) => LEFT + (index + 0.5) * width, y, width };
}

function paint(svg, description, axes, marks) {
  const none = shape("text", { x: "55%", y: "30%", "text-anchor": "middle" }, "Nothing in the last five minutes");
  svg.setAttribute("aria-label", description);
  svg.replaceChildren(...axes, ...(marks.length > 0 ? marks : [none]));
}
