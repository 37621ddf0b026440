// Shows an HTML report in a frame that can run no script, as tall as the report and in the playground's theme.
const FITTED = `
  html { overflow-y: hidden; }
  body { background: none; font-size: 14px; }
  main { max-width: none; padding: 0 2px 1rem; display: flow-root; }
  [id] { scroll-margin-top: 5rem !important; }`;

export default function ({ data, parentElement }) {
  const frame = parentElement.querySelector("iframe");
  if (frame.report !== data) {
    frame.report = data;
    frame.srcdoc = data;
    frame.onload = () => adopt(frame);
  }
}

function adopt(frame) {
  const page = frame.contentDocument;
  page.head.append(Object.assign(page.createElement("style"), { textContent: FITTED }));
  const fit = () => (frame.style.height = `${page.body.scrollHeight}px`);
  new ResizeObserver(fit).observe(page.body);
  // A frame without an address of its own would resolve "#step" against the playground's.
  page.addEventListener("click", (event) => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (!address) return;
    event.preventDefault();
    if (address.startsWith("https://")) return window.open(address, "_blank", "noreferrer");
    const target = page.getElementById(address.slice(1));
    for (let box = target?.closest("details"); box; box = box.parentElement.closest("details")) {
      box.open ||= !box.firstElementChild.contains(target);
    }
    fit();
    target?.scrollIntoView({ block: target.offsetHeight > innerHeight / 2 ? "start" : "center" });
  });
}
