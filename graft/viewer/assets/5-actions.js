// What runs the user's code or makes a file. Each starts with a click and ends in the dialog.
"use strict";

(() => {
  const { byId } = graft;
  let file = null;
  let latest = 0;

  graft.ask = async (action, request) => {
    try {
      const response = await fetch(`/actions/${action}`, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ state: graft.state, ...request }),
      });
      return await response.json();
    } catch {
      return { error: "The viewer gave no answer. See the terminal where graft ui runs." };
    }
  };

  function say(text, kind) {
    const paragraph = Object.assign(document.createElement("pre"), { className: kind, textContent: text });
    byId("dialog-body").replaceChildren(paragraph);
  }

  graft.perform = async (title, action, request) => {
    const own = ++latest;
    byId("dialog-title").textContent = title;
    byId("copy").textContent = "Copy";
    byId("copy").hidden = byId("download").hidden = true;
    say("Working…", "waiting");
    byId("dialog").showModal();
    const answer = await graft.ask(action, request);
    if (own !== latest) return;
    if (answer.error) return say(answer.error, "refusal");
    file = answer;
    byId("dialog-body").innerHTML = answer.html; // The server's templates have escaped all text.
    byId("copy").hidden = byId("download").hidden = !answer.name;
    byId("download").focus();
  };

  const forVertex = (action, opening) => () => {
    const { vertex, superstep } = graft.state;
    if (vertex) graft.perform(`${opening} ${vertex} in superstep ${superstep}`, action);
  };

  Object.assign(graft.commands, {
    reproduceVertex: forVertex("vertex", "Vertex"),
    replayVertex: forVertex("replay", "Replay of vertex"),
    why: forVertex("why", "The causes of the value of vertex"),
    reproduceMaster: () => graft.perform(`The master in superstep ${graft.state.superstep}`, "master"),
    close: () => byId("dialog").close(),
    async copy(button) {
      await navigator.clipboard.writeText(file.text);
      button.textContent = "Copied";
    },
    download() {
      const href = URL.createObjectURL(new Blob([file.text], { type: "text/plain" }));
      Object.assign(document.createElement("a"), { href, download: file.name }).click();
      URL.revokeObjectURL(href);
    },
  });
})();
