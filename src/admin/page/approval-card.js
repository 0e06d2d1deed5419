// One held call, and the controls that answer it.
import { printable } from "../../telemetry/printable.js";
import { attempt } from "./api.js";
import { button, element, facts, patch, setText } from "./dom.js";
import { clock, now } from "./format.js";
import { describeArguments } from "./held-call.js";
import { nameOf, sessionOf } from "./known-sessions.js";
import { openSession } from "./session-details.js";
import { storedName } from "./storage.js";

/** Buttons that have just appeared or moved wait this long, so that a press reaches the call that the person read. */
const SETTLE_MS = 700;
const LINGER_MS = 2000;
const EXPLAIN_MS = 8000;

function textField(label, maxLength, value = "") {
  const field = Object.assign(element("input"), { placeholder: label, value, maxLength, autocomplete: "off" });
  field.setAttribute("aria-label", label);
  return field;
}

export class Card {
  /** Once it is finished, the time from which it may leave the list. */
  leavesAt;
  isSending = false;
  isOwnAnswer = false;
  isSettled = false;

  constructor(call) {
    this.id = call.id;
    this.summary = element("div");
    this.reason = textField("Reason, for the model", 2000);
    this.by = textField("Your name", 200, storedName.get());
    this.remember = Object.assign(element("input"), { type: "checkbox" });
    this.status = element("p.status");
    this.status.setAttribute("role", "status");
    this.buttons = [
      button("button", "Deny", () => void this.decide(false)),
      button("button.primary", "Approve", () => void this.decide(true)),
    ];
    const remembering = call.canRemember && element("label", this.remember, "Remember for this session");
    this.node = element(
      "li",
      element("div.call", element("h3.mono", call.tool), this.summary, ...describeArguments(call.argumentsText)),
      element("div.answer", this.reason, this.by, remembering),
      element("div.actions", element("div", ...this.buttons), this.status),
    );
    this.node.setAttribute("aria-label", this.node.querySelector("h3").textContent);
  }

  get isReady() {
    return this.isSettled && !this.isSending && this.leavesAt === undefined;
  }

  update(call) {
    patch(this.summary, [
      facts("dl.facts", {
        Session: button("button.link", nameOf(sessionOf(call)), () => openSession(call.session)),
        Directory: element("span.mono", call.workingDir ?? "not set"),
        Rule: call.rule,
        "Time left": clock(Date.parse(call.expiresAt) - now()),
      }),
      call.agentGone && element("p.warn", "The agent has gone, so nobody would get this call's result."),
    ]);
  }

  async decide(approve) {
    this.measure();
    if (!this.isReady) return;
    this.isSending = this.isOwnAnswer = true;
    this.show("");
    const [reason, name] = [this.reason, this.by].map(({ value }) => value.trim() || undefined);
    storedName.set(name);
    const body = { approve, reason, by: name ?? "status page", remember: approve && this.remember.checked };
    const error = await attempt("POST", `v1/approvals/${encodeURIComponent(this.id)}`, { body });
    [this.isSending, this.isOwnAnswer] = [false, !error];
    if (!error) this.finish(approve ? "Approved" : "Denied");
    else if (error.status === 404) this.finish("No longer waiting");
    else this.show(`${error.message} Try again.`);
  }

  finish(text) {
    if (this.leavesAt === undefined && !this.isSending) this.close(text, LINGER_MS);
  }

  /** For an end that came from elsewhere. The person may have been reading, so the card stays to say why. */
  explain({ state, by, reason }) {
    if (state === "withdrawn") this.close(reason, EXPLAIN_MS);
    else if (!this.isOwnAnswer)
      this.close(`${state === "approved" ? "Approved" : "Denied"}${by ? ` by ${by}` : ""}`, EXPLAIN_MS);
  }

  close(text, stayMs) {
    this.leavesAt = Date.now() + stayMs;
    this.node.classList.add("finished");
    this.show(text);
  }

  /** `disabled` would throw the focus out. */
  show(text = this.status.textContent) {
    setText(this.status, printable(text));
    for (const each of this.buttons) each.setAttribute("aria-disabled", !this.isReady);
  }

  measure() {
    const shown = this.node.querySelector(".arguments");
    this.node.classList.toggle("long", shown.scrollHeight > shown.clientHeight);
    const top = Math.round(this.buttons[0].getBoundingClientRect().top + scrollY);
    if (top === this.top) return;
    this.top = top;
    const settle = (isSettled) => {
      this.isSettled = isSettled;
      this.show();
    };
    settle(false);
    clearTimeout(this.timer);
    this.timer = setTimeout(settle, SETTLE_MS, true);
  }
}
