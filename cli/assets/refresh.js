// Keeps a page up to date. The server renders it anew, and this applies the differences, so that the
// focus, typed text and scroll position stay with the elements that have them.

const INTERVAL_MS = 2000;
const PROGRESS_INTERVAL_MS = 300;
const TIMEOUT_MS = 15000;

let isPointerDown = false;
addEventListener("pointerdown", () => (isPointerDown = true));
addEventListener("pointerup", () => setTimeout(() => (isPointerDown = false)));
addEventListener("pointercancel", () => (isPointerDown = false));

// A double click must not post twice.
let isPosting = false;
addEventListener("pageshow", () => (isPosting = false));
addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement) || event.target.method !== "post") return;
  if (isPosting) event.preventDefault();
  isPosting = true;
  setTimeout(() => (isPosting = false), TIMEOUT_MS);
});

/**
 * Two nodes with the same key are versions of each other. So a link or form is replaced if its URL changes.
 * @param {Node} node
 * @returns {string}
 */
function getKey(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const attributes = ["id", "data-key", "href", "action", "name"].map((name) => node.getAttribute(name));
  return JSON.stringify([node.nodeName, ...attributes]);
}

/**
 * Makes `current` equal to `updated`, and keeps those of its descendants that are in both.
 * @param {Node} current
 * @param {Node} updated
 * @returns {void}
 */
function patchNode(current, updated) {
  if (current.isEqualNode(updated)) return;
  if (!(current instanceof Element && updated instanceof Element)) {
    current.nodeValue = updated.nodeValue;
    return;
  }
  for (const { name } of [...current.attributes]) if (!updated.hasAttribute(name)) current.removeAttribute(name);
  for (const { name, value } of updated.attributes) current.setAttribute(name, value);

  const unusedByKey = Map.groupBy(current.childNodes, getKey);
  const children = [...updated.childNodes].map((child) => {
    const kept = unusedByKey.get(getKey(child))?.shift();
    if (kept) patchNode(kept, child);
    return kept ?? child;
  });
  for (const unused of [...unusedByKey.values()].flat()) unused.remove();
  children.forEach((child, index) => {
    if (current.childNodes[index] !== child) current.insertBefore(child, current.childNodes[index] ?? null);
  });
}

/**
 * Returns why the page is out of date, or "" if it is not.
 * @param {HTMLElement} main
 * @returns {Promise<string>}
 */
async function refreshPage(main) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  const page = new DOMParser().parseFromString((await response?.text().catch(() => "")) ?? "", "text/html");
  const updated = page.querySelector("main");
  if (!response || !updated) return "dq serve does not answer. This page is out of date, and keeps trying.";
  if (response.status >= 500 && !main.dataset.error) return `This page is out of date. ${updated.dataset.error}`;
  const isFieldFocused = document.activeElement instanceof HTMLInputElement;
  if (getSelection()?.type === "Range" && !isFieldFocused) {
    const outage = updated.querySelector("#outage")?.textContent ?? "";
    return `Updates are paused while text is selected. ${outage}`;
  }
  if (!isPointerDown && !isPosting) {
    const focused = document.activeElement;
    document.title = page.title;
    patchNode(main, updated);
    // Moving an element takes its focus away.
    if (focused instanceof HTMLElement && focused.isConnected) focused.focus({ preventScroll: true });
  }
  return "";
}

const [main, status] = [document.querySelector("main"), document.getElementById("status")];
while (main && status && !main.hasAttribute("data-static")) {
  const interval = main.querySelector(".progress") && status.hidden ? PROGRESS_INTERVAL_MS : INTERVAL_MS;
  await new Promise((resolve) => setTimeout(resolve, interval));
  if (document.hidden) continue;
  const text = await refreshPage(main);
  if (status.textContent !== text) status.textContent = text;
  status.hidden = text === "";
}
