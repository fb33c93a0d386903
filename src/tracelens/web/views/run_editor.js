/** A dialog for a run's tag, labels, remark and baselines, and for an upload's name and files. Each change is saved at once. */
import { change, runPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { numberReader } from "../core/reading.js";
import { Scope } from "../core/scope.js";
import { labelReader, labelsOf } from "../ui/marks.js";
import { action, badge, note, row } from "../ui/parts.js";
import { typedField } from "../ui/typed.js";
import { fileButton, upload } from "./upload.js";

const MAX_TAG = 10;
const tagReader = numberReader(
  `a whole number from 0 to ${MAX_TAG}`,
  (tag) => Number.isInteger(tag) && tag >= 0 && tag <= MAX_TAG,
);

/** @type {(run: Api["RunInfo"], onClose: (runId: string | null) => void) => HTMLElement} The id is null once it is deleted. */
export function editButton(run, onClose) {
  const onclick = () => new Editor(run.id, onClose);
  return h(
    "button",
    { class: "plain", "aria-label": `Edit ${run.name}`, "data-key": `edit ${run.id}`, onclick },
    "Edit",
  );
}

/** @param {string} name */
const baselinePath = (name) => `baselines/${encodeURIComponent(name)}`;

class Editor {
  problem = h("p", { class: "refusal", role: "alert" });
  dialog = h("dialog", { "aria-label": "Edit the run" });
  isDeleted = false;
  /** Closing waits for this: leaving a box saves it, and that may be on the way to the button Close. */
  saving = Promise.resolve();
  redrawBadges = () => {};

  /** @param {string} id @param {(runId: string | null) => void} onClose */
  constructor(id, onClose) {
    this.id = id;
    const open = new AbortController();
    this.dialog.addEventListener("close", async () => {
      open.abort();
      this.dialog.remove();
      await this.saving;
      onClose(this.isDeleted ? null : this.id);
    });
    addEventListener("hashchange", () => this.dialog.remove(), { signal: open.signal });
    this.dialog.append(new Scope(open.signal, () => {}).live((scope) => this.form(scope)));
    document.body.append(this.dialog);
    this.dialog.showModal();
  }

  /** @type {(method: string, path: string, body?: object) => Promise<Response>} */
  save = (method, path, body) => {
    const sent = change(method, path, body);
    this.saving = Promise.allSettled([this.saving, sent]).then(this.redrawBadges);
    return sent;
  };

  /** @param {object} fields */
  annotate = (fields) => this.save("PATCH", runPath(this.id), fields);

  /** For a button, which has no box to show a refusal beside. @type {(work: () => Promise<unknown>) => () => void} */
  explained = (work) => () => {
    fill(this.problem);
    work().catch((error) => fill(this.problem, error.message));
  };

  /** @param {Scope} scope */
  async form(scope) {
    const run = await scope.runInfo(this.id);
    const tag = typedField("Tag", {
      read: tagReader,
      placeholder: `0 to ${MAX_TAG}`,
      use: (text) => this.annotate({ tag: text ? Number(text) : null }),
    });
    const remark = typedField("Remark", { size: 44, use: (text) => this.annotate({ remark: text || null }) });
    tag.show(String(run.tag ?? ""));
    remark.show(run.remark ?? "");
    return [
      h("h2", {}, `Edit ${run.name}`),
      tag.element,
      remark.element,
      scope.live((scope) => this.badges(scope)),
      adder("Label", "branch=main", "Add", labelReader, (label) => {
        const [key, ...value] = label.split("=");
        return this.annotate({ labels: { [key]: value.join("=") } });
      }),
      adder("Baseline", "main", "Set", String, (name) => this.save("PUT", baselinePath(name), { run: this.id })),
      note("A baseline is a name to compare against. Setting one that exists moves it to this run."),
      run.upload ? this.uploadControls(run) : note("This run's name and files are those of its folder."),
      this.problem,
      row(h("button", { class: "push", onclick: () => this.dialog.close() }, "Close")),
    ];
  }

  /** @param {Scope} scope */
  async badges(scope) {
    this.redrawBadges = () => void (this.dialog.open && scope.redraw());
    const run = await scope.runInfo(this.id);
    /** @type {(text: string, remove: () => Promise<unknown>, tone?: string) => Child} */
    const removable = (text, remove, tone) => {
      const button = action("×", this.explained(remove), text);
      button.setAttribute("aria-label", `Remove ${text}`);
      return badge([text, " ", button], tone);
    };
    const badges = [
      ...run.baselines.map((name) =>
        removable(`baseline ${name}`, () => this.save("DELETE", baselinePath(name)), "good"),
      ),
      ...labelsOf(run).map((label) =>
        removable(label, () => this.annotate({ labels: { [label.split("=")[0]]: null } })),
      ),
    ];
    return badges.length > 0 && row(badges);
  }

  /** @param {Api["RunInfo"]} run */
  uploadControls(run) {
    /** @param {string} name */
    const use = async (name) => {
      this.id = (await (await this.save("POST", runPath(this.id, "rename"), { name })).json()).id;
      this.dialog.close();
    };
    const name = typedField("Name", { use, size: 30, button: "Rename" });
    name.show(run.name);
    const title = "The tag, the remark and the baselines stay. The labels go, since they describe the old files.";
    const replace = fileButton("Replace its files…", title, ([file]) => {
      if (!file) return;
      upload(file, run.name, true);
      this.dialog.close();
    });
    const remove = this.explained(async () => {
      if (!confirm(`Delete the upload ${run.name} and its files for good?`)) return;
      await this.save("DELETE", runPath(this.id));
      this.isDeleted = true;
      this.dialog.close();
    });
    return [name.element, row(replace, h("button", { onclick: remove }, "Delete…")), note(`On replacing: ${title}`)];
  }
}

/** @type {(label: string, placeholder: string, button: string, read: (text: string) => string, add: (text: string) => Promise<unknown>) => Child} */
function adder(label, placeholder, button, read, add) {
  const use = async (/** @type {string} */ text) => {
    if (!text) return;
    await add(text);
    box.show("");
  };
  const box = typedField(label, { placeholder, button, read, use, size: 24 });
  return box.element;
}
