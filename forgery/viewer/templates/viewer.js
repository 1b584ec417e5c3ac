const selectElement = (selector, parent = document) => parent.querySelector(selector);
const cloneTemplate = (selector) => selectElement(selector).content.firstElementChild.cloneNode(true);
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const { maxBytes, modelSha256 } = document.currentScript.dataset;
const [fileInput, fileList, filters, gallery] = ["#drop input", "#files", "#filters", "#gallery"].map((selector) => selectElement(selector));
const MAX_OPEN_ENTRIES = 3; // a longer list of files starts collapsed
const NO_SERVER_MESSAGE = "The viewer is not running. Start it again, and then try once more.";
const clientId = (localStorage.clientId ??= crypto.randomUUID()); // the server lists this browser's files by it
let activeUploadCount = 0;

// Every error that this function throws has a message for the page.
async function sendRequest(url, options) {
  const headers = { "X-Client-Id": clientId, "X-Model-Sha256": modelSha256 };
  const response = await fetch(url, { headers, cache: "no-store", ...options }).catch(() => {
    throw new Error(NO_SERVER_MESSAGE);
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : "Something went wrong. The window in which the viewer was started says what.");
}

// One file in the list. It writes only to its own element, so results cannot be mismatched.
class FileEntry {
  constructor(key, name, isOpen) {
    this.url = `/files/${key}`;
    this.name = name;
    this.abortController = new AbortController();
    this.element = Object.assign(cloneTemplate("#file"), { open: isOpen });
    this.selectElement(".name").textContent = name;
    this.selectElement(".clear").onclick = () => this.clear();
    this.selectElement(".download").onclick = () => this.downloadReport().catch((error) => this.showMessage(error.message));
  }

  selectElement(selector) {
    return selectElement(selector, this.element);
  }

  sendRequest(path = "", options = {}) {
    return sendRequest(this.url + path, { signal: this.abortController.signal, ...options });
  }

  async uploadFile(file, isDirectory, sortKey) {
    if (isDirectory) throw new Error("This is a folder. Open it, select the pictures or videos in it, and drop those.");
    if (file.size > maxBytes) throw new Error(`This file is larger than the limit of ${maxBytes / 1e9} GB.`);
    activeUploadCount++;
    try {
      await this.sendRequest(`?${new URLSearchParams({ name: file.name, sort_key: sortKey })}`, { method: "PUT", body: file });
    } catch (error) {
      // A file that the browser cannot read fails like a network error.
      await file.slice(0, 1).arrayBuffer().catch(() => {
        throw new Error("The browser could not read this file. It may have been moved, or be protected.");
      });
      throw error;
    } finally {
      activeUploadCount--;
    }
  }

  async pollForResult() {
    for (let pollIntervalMs = 50; ; pollIntervalMs = Math.min(2 * pollIntervalMs, 400)) {
      const state = await (await this.sendRequest()).json();
      if (state.html) return this.showResult(state);
      if (state.error) throw new Error(state.error);
      this.setBadge(`${state.stage} ${state.progressText}`.trim());
      Object.assign(this.selectElement("progress"), { value: state.fraction, hidden: !state.progressText });
      await sleep(pollIntervalMs);
    }
  }

  setBadge(text, label = "") {
    const badge = this.selectElement("summary .verdict");
    if (badge.textContent !== text) badge.textContent = text; // a screen reader announces each assignment
    badge.dataset.label = label;
    this.selectElement("progress").hidden = true;
  }

  showMessage(message) {
    const note = Object.assign(this.selectElement("[role=alert]"), { textContent: message, hidden: false });
    this.element.open = true;
    note.scrollIntoView({ block: "nearest" });
  }

  showFailure(error) {
    this.setBadge("not judged");
    this.selectElement(".body").replaceChildren(createParagraph(error.message));
    this.element.open = true;
  }

  showResult({ html, badge }) {
    this.setBadge(badge.text, badge.label);
    this.selectElement(".body").innerHTML = html;
    this.selectElement(".download").hidden = false;
    if (this.selectElement(".timeline-panel")) bindTimeline(this);
  }

  // A plain link could not report why the request failed.
  async downloadReport() {
    const href = URL.createObjectURL(await (await this.sendRequest("/report")).blob());
    Object.assign(document.createElement("a"), { href, download: `${this.name}.html` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  clear() {
    this.abortController.abort();
    this.element.remove();
    sendRequest(this.url, { method: "DELETE" }).catch(() => {}); // it fails only if the server does not have the file
  }
}

function createParagraph(textContent, className = "") {
  return Object.assign(document.createElement("p"), { textContent, className });
}

// Select among the scored frames by a click on the timeline, its slider, the arrow keys or the buttons.
function bindTimeline(entry) {
  const { frames, duration, peakFrameIndex } = JSON.parse(entry.selectElement(".timeline-panel").dataset.timing);
  const plot = entry.selectElement(".timeline-plot");
  const cursor = Object.assign(document.createElement("div"), { className: "cursor" });
  const slider = Object.assign(document.createElement("input"), { type: "range", max: duration, step: "any", ariaLabel: "Moment in the video" });
  plot.append(cursor);
  entry.selectElement(".timeline").append(slider);
  entry.selectElement(".timeline").after(cloneTemplate("#frame-buttons"));
  const peakIndex = frames.findIndex((frame) => frame.index === peakFrameIndex);
  let [shownIndex, requestedIndex, isLoading] = [peakIndex, peakIndex, false];

  function updateCursor() {
    slider.value = frames[shownIndex].start;
    cursor.style.left = `${(100 * frames[shownIndex].start) / duration}%`;
  }

  // One request runs at a time, so that a held key does not queue frames for decoding.
  async function showFrame(index) {
    requestedIndex = Math.min(Math.max(index, 0), frames.length - 1);
    if (isLoading) return;
    isLoading = true;
    try {
      while (shownIndex !== requestedIndex) {
        const loadingIndex = requestedIndex;
        entry.selectElement(".frame").innerHTML = await (await entry.sendRequest(`/frames/${frames[loadingIndex].index}`)).text();
        shownIndex = loadingIndex;
        updateCursor();
      }
    } catch (error) {
      entry.showMessage(error.message);
    }
    [requestedIndex, isLoading] = [shownIndex, false];
    updateCursor();
  }

  function seekTo(seconds) {
    const distances = frames.map(({ start, end }) => Math.max(start - seconds, seconds - end));
    showFrame(distances.indexOf(Math.min(...distances)));
  }

  slider.onchange = () => seekTo(slider.valueAsNumber);
  plot.onclick = (event) => {
    const box = plot.getBoundingClientRect();
    slider.focus({ preventScroll: true });
    seekTo(((event.clientX - box.left) / box.width) * duration);
  };
  entry.selectElement(".previous").onclick = () => showFrame(requestedIndex - 1);
  entry.selectElement(".next").onclick = () => showFrame(requestedIndex + 1);
  entry.selectElement(".go-to-peak").onclick = () => showFrame(peakIndex);
  entry.element.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey || event.metaKey) return; // with a modifier, they are Back and Forward
    event.preventDefault();
    showFrame(requestedIndex + step);
  };
  updateCursor();
}

function uploadFiles(files, directoryFlags = []) {
  if (!files.length) return;
  openTab("uploads");
  const dropTime = Date.now();
  const elements = files.map((file, index) => {
    const entry = new FileEntry(crypto.randomUUID(), file.name, files.length <= MAX_OPEN_ENTRIES);
    entry
      .uploadFile(file, directoryFlags[index], dropTime - index / files.length)
      .then(() => entry.pollForResult())
      .catch((error) => entry.showFailure(error));
    return entry.element;
  });
  fileList.prepend(...elements);
  elements[0].scrollIntoView({ block: "nearest" });
  elements[0].focus({ preventScroll: true });
}

async function restoreFiles() {
  const jobs = await (await sendRequest("/files")).json();
  for (const { key, name } of jobs) {
    const entry = new FileEntry(key, name, jobs.length <= MAX_OPEN_ENTRIES);
    fileList.append(entry.element);
    entry.pollForResult().catch((error) => entry.showFailure(error));
  }
}

// The history entry holds the tab, the filters and the gallery's page, so that a reload or Back restores them.
function saveState(changes) {
  history.replaceState({ ...history.state, ...changes }, "");
}

function openTab(name) {
  for (const button of document.querySelectorAll("nav button")) {
    button.ariaPressed = button.dataset.tab === name;
    selectElement(`#${button.dataset.tab}`).hidden = button.dataset.tab !== name;
  }
  saveState({ tab: name });
  if (name === "test" && filters) showTestFaces(history.state.page ?? 1);
}

let latestQuery;
async function showTestFaces(page) {
  const filterValues = Object.fromEntries(new FormData(filters));
  const query = (latestQuery = new URLSearchParams({ ...filterValues, page }));
  const threshold = filters.elements.threshold.valueAsNumber;
  saveState({ modelSha256, filterValues, page });
  gallery.ariaBusy = true;
  try {
    if (!(threshold >= 0 && threshold <= 1)) throw new Error("The threshold must be a number from 0 to 1, such as 0.7.");
    const html = await (await sendRequest(`/test-faces?${query}`)).text();
    if (query === latestQuery) gallery.innerHTML = html;
  } catch (error) {
    if (query === latestQuery) gallery.replaceChildren(createParagraph(error.message, "note"));
  }
  if (query === latestQuery) gallery.ariaBusy = false;
}

fileInput.onchange = () => {
  uploadFiles([...fileInput.files]);
  fileInput.value = "";
};
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  uploadFiles([...event.dataTransfer.files], items.map((item) => item.webkitGetAsEntry()?.isDirectory));
};
window.onbeforeunload = (event) => {
  if (activeUploadCount) event.preventDefault(); // the browser asks for confirmation
};
for (const button of document.querySelectorAll("nav button")) button.onclick = () => openTab(button.dataset.tab);
if (filters) {
  filters.oninput = () => showTestFaces(1);
  filters.onsubmit = (event) => event.preventDefault();
  gallery.onclick = (event) => event.target.dataset.page && showTestFaces(event.target.dataset.page);
  if (history.state?.modelSha256 === modelSha256) {
    for (const [name, value] of Object.entries(history.state.filterValues)) filters.elements[name].value = value;
  }
}
openTab(history.state?.tab ?? "uploads");
restoreFiles().catch((error) => fileList.append(createParagraph(error.message, "note")));
