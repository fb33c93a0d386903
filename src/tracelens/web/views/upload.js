/** Uploads. They are shown below the header, so they go on, and can fail in sight, whatever page is open. */
import { queryString, runLink } from "../core/address.js";
import { ApiError, problemOf, request, UNREACHABLE } from "../core/api.js";
import { splitRefusal } from "../core/boxes.js";
import { fill, h } from "../core/dom.js";
import { size } from "../core/format.js";
import { storedToken } from "../core/token.js";
import { action, link, row } from "../ui/parts.js";
import { typedField } from "../ui/typed.js";

const ENDINGS = /(\.pt\.trace)?(\.(zip|tar|tgz|json|sqlite|pickle))?(\.gz)?$/i;

export const uploadTray = h("div", { class: "tray", role: "status" });
// One after another, so that uploads never take all of the browser's connections.
let queue = Promise.resolve();

addEventListener("beforeunload", (event) => uploadTray.querySelector("progress") && event.preventDefault());

/**
 * `fetch` cannot tell how much it has sent.
 * @type {(file: File, query: Values, progress: HTMLProgressElement) => Promise<Api["RunInfo"]>}
 */
function send(file, query, progress) {
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    call.open("POST", `api/v1/runs${queryString({ file_name: file.name, ...query })}`);
    call.setRequestHeader("Content-Type", "application/octet-stream");
    if (storedToken()) call.setRequestHeader("Authorization", `Bearer ${storedToken()}`);
    call.upload.onprogress = (event) => {
      progress.value = event.loaded / (event.total || 1);
    };
    call.onerror = () => reject(new ApiError("unreachable", UNREACHABLE));
    call.onload = () =>
      call.status < 300 ? resolve(JSON.parse(call.responseText)) : reject(problemOf(call.status, call.responseText));
    call.send(file);
  });
}

/** @param {File} file */
async function checkSize(file) {
  const { max_upload_bytes: limit } = await (await request("service")).json();
  if (file.size > limit)
    throw new ApiError("too_large", `It has ${size(file.size)}; this server takes at most ${size(limit)}.`);
}

/** @type {(file: File, name: string, replace?: boolean, line?: HTMLElement) => void} */
export function upload(file, name, replace = false, line = uploadTray.appendChild(row())) {
  const progress = h("progress", { "aria-label": "Sent" });
  const dismiss = action("Dismiss", () => line.remove());
  fill(line, `Uploading ${file.name} (${size(file.size)})`, progress);
  queue = queue.then(async () => {
    try {
      await checkSize(file);
      const run = await send(file, { replace: replace || null, name }, progress);
      fill(line, h("span", {}, "Uploaded ", link(runLink(run.id), run.name), "."), dismiss);
    } catch (error) {
      const problem = error instanceof ApiError ? error : new ApiError("unknown", String(error));
      // The server's words for this name its API's and the command's way to replace.
      const canReplace = problem.code === "conflict" && problem.message.includes("replace");
      const reason = canReplace ? `An upload named ${name} has other files.` : splitRefusal(problem.message).reason;
      const use = (/** @type {string} */ other) => upload(file, other, replace && other === name, line);
      const retry = typedField("Name", { use, size: 24, button: "Try again" });
      retry.show(name);
      fill(
        line,
        h("span", { role: "alert" }, `${file.name} was not uploaded. ${reason}`),
        retry.element,
        canReplace && h("button", { onclick: () => upload(file, name, true, line) }, "Replace it"),
        dismiss,
      );
    }
  });
}

/** @type {(label: string, title: string, take: (files: File[]) => void, multiple?: boolean) => Child} */
export function fileButton(label, title, take, multiple = false) {
  const onchange = () => {
    take([...(input.files ?? [])]);
    input.value = "";
  };
  const input = h("input", { type: "file", hidden: true, multiple, onchange });
  return [h("button", { title, onclick: () => input.click() }, label), input];
}

/** @param {File[]} files Each becomes a run of its own name. */
function uploadAll(files) {
  for (const file of files) {
    const stem = file.name.normalize("NFC").replace(ENDINGS, "").trim();
    upload(file, stem.replace(/\s+/g, "-") || file.name);
  }
}

/** The button, and dropping files on the page. @param {Scope} scope */
export function uploader({ signal }) {
  /** @param {DragEvent} event */
  const onDrag = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.documentElement.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") uploadAll([...event.dataTransfer.files]);
  };
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    addEventListener(type, onDrag, { signal });
  }
  const title = "A trace file, or a zip, tar or tar.gz of a run's folder. You can also drop it on this page.";
  return fileButton("Upload a trace or an archive…", title, uploadAll, true);
}
