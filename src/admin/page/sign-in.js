// Gets the owner token from a link, from this tab's storage or from the person.
import { attempt, useToken, waitToRetry } from "./api.js";
import { report } from "./connection.js";
import { find, setText } from "./dom.js";
import { storedToken } from "./storage.js";

let attempts = 0;

function show(view) {
  find("#sign-in").hidden = view !== "sign-in";
  for (const id of ["#board", "#controls"]) find(id).hidden = view !== "board";
}

function askForToken(why = "") {
  storedToken.set();
  report("stream");
  show("sign-in");
  setText(find("#sign-in-error"), why);
  find("#token").focus();
}

/** Takes the token out of the address, where it could be seen or bookmarked. */
function takeLinkedToken() {
  const given = /^#token=(.*)$/s.exec(location.hash)?.[1];
  if (given === undefined) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    return decodeURIComponent(given);
  } catch {
    return given;
  }
}

/** Runs `use` whenever the gateway has accepted a token. It resolves with the error once that is refused. */
export function whenSignedIn(use) {
  async function signIn(token) {
    const own = ++attempts;
    if (!/^[!-~]+$/.test(token)) return askForToken("That is not a token. Paste it without spaces or quotes.");
    useToken(token);
    while (own === attempts) {
      let error = await attempt("GET", "v1/servers");
      if (own !== attempts) return;
      if (!error) {
        storedToken.set(token);
        show("board");
        error = await use();
      }
      if (error.status === 401) return askForToken("The gateway did not accept that token.");
      if (error.status === 403) return askForToken(error.message);
      report("stream", `${error.message} Trying again…`);
      await waitToRetry();
    }
  }

  function reloadWith(token) {
    storedToken.set(token);
    location.reload();
  }

  find("#sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    void signIn(find("#token").value.trim());
    find("#token").value = "";
  });
  find("#sign-out").addEventListener("click", () => reloadWith());
  addEventListener("hashchange", () => {
    const token = takeLinkedToken();
    if (token === undefined) return;
    if (find("#board").hidden) void signIn(token);
    else reloadWith(token);
  });

  const token = takeLinkedToken() ?? storedToken.get();
  if (token) void signIn(token);
  else askForToken();
}
