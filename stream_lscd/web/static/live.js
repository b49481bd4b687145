// Polls the current URL, and replaces <main> when the response changes.
const POLL_INTERVAL_MS = 3000;
let renderedHtml = null;

function isUserInteracting() {
  return document.activeElement.matches("input, select") || !getSelection().isCollapsed;
}

async function refreshPage() {
  try {
    // fetch() rejects a URL that contains credentials, as the page's own URL may.
    const response = await fetch(location.origin + location.pathname + location.search, { cache: "no-cache" });
    const html = await response.text();
    const newMain = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    document.getElementById("offline").hidden = Boolean(newMain);
    if (newMain && html !== renderedHtml && !isUserInteracting()) {
      const currentMain = document.querySelector("main");
      if (!newMain.isEqualNode(currentMain)) currentMain.replaceWith(newMain);
      renderedHtml = html;
    }
  } catch {
    document.getElementById("offline").hidden = false;
  }
}

async function pollServer() {
  if (!document.hidden) await refreshPage();
  setTimeout(pollServer, POLL_INTERVAL_MS);
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("select")) target.form.submit();
});
setTimeout(pollServer, POLL_INTERVAL_MS);
