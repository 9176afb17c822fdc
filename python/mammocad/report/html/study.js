"use strict";
// Each view's drawing units are millimetres, so zoom and pan only change its viewBox.

const selectAll = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const [marks, width, level] = ["marks", "window", "level"].map((id) => document.getElementById(id));
const thresholds = selectAll("input[data-kind]");
const figures = selectAll("figure").filter((figure) => figure.querySelector("image"));
const viewBoxes = new Map();

function setViewBox(figure, box) {
  viewBoxes.set(figure, box);
  for (const svg of selectAll("svg", figure)) svg.setAttribute("viewBox", `${box.x} ${box.y} ${box.width} ${box.height}`);
  const mmPerPixel = box.width / figure.clientWidth;
  // Labels are 15 pixels high, unless that exceeds the size at which they were laid out.
  const layer = figure.querySelector(".marks");
  layer.style.fontSize = `${Math.min(15 * mmPerPixel, layer.getAttribute("font-size"))}px`;
  const scale = figure.querySelector(".scale");
  const lengthMm = [500, 200, 100, 50, 20, 10, 5, 2, 1, 0.5, 0.2].find((mm) => mm / mmPerPixel < 110) ?? 0.1;
  scale.style.width = `${lengthMm / mmPerPixel}px`;
  scale.textContent = `${lengthMm} mm`;
}

function getTissueBox(figure) {
  const [x, y, width, height] = figure.dataset.box.split(" ").map(Number);
  return { x, y, width, height };
}

// The views of a row share one scale, and the two of a pair meet at the chest wall.
function fitFigure(figure) {
  const scales = figures
    .filter((other) => other.closest(".views") === figure.closest(".views"))
    .map((other) => Math.max(getTissueBox(other).width / other.clientWidth, getTissueBox(other).height / other.clientHeight));
  const mmPerPixel = Math.max(...scales);
  const [tissue, width, height] = [getTissueBox(figure), mmPerPixel * figure.clientWidth, mmPerPixel * figure.clientHeight];
  const alignment = { R: 1, L: 0 }[figure.dataset.side] ?? 0.5;
  setViewBox(figure, { width, height, x: tissue.x + alignment * (tissue.width - width), y: tissue.y + (tissue.height - height) / 2 });
}

function zoomFigure(figure, event) {
  event.preventDefault();
  const box = viewBoxes.get(figure);
  const frame = figure.getBoundingClientRect();
  const requestedWidth = box.width * Math.exp(event.deltaY * (event.deltaMode ? 0.05 : 0.002));
  const factor = Math.min(Math.max(requestedWidth, 2), 3000) / box.width;
  setViewBox(figure, {
    x: box.x + (box.width * (1 - factor) * (event.clientX - frame.left)) / frame.width,
    y: box.y + (box.height * (1 - factor) * (event.clientY - frame.top)) / frame.height,
    width: box.width * factor,
    height: box.height * factor,
  });
}

function startDrag(figure, start) {
  if (start.target.closest("[data-lesion]") && start.button === 0) return;
  const box = viewBoxes.get(figure);
  const initial = { width: width.valueAsNumber, level: level.valueAsNumber };
  figure.setPointerCapture(start.pointerId);
  figure.onlostpointercapture = () => (figure.onpointermove = null);
  figure.onpointermove = (event) => {
    const [dx, dy] = [event.clientX - start.clientX, event.clientY - start.clientY];
    if (start.button === 2 || start.shiftKey) {
      width.value = initial.width + dx / 400;
      level.value = initial.level + dy / 600;
      applyControls();
    } else {
      const mmPerPixel = box.width / figure.clientWidth;
      setViewBox(figure, { ...box, x: box.x - dx * mmPerPixel, y: box.y - dy * mmPerPixel });
    }
  };
}

function zoomToCrops(card) {
  for (const crop of selectAll(".crop", card)) {
    const figure = document.getElementById(`view-${crop.dataset.view}`);
    const region = crop.querySelector("svg").viewBox.baseVal;
    const mmPerPixel = (2 * region.width) / Math.min(figure.clientWidth, figure.clientHeight);
    const [width, height] = [mmPerPixel * figure.clientWidth, mmPerPixel * figure.clientHeight];
    setViewBox(figure, { width, height, x: region.x + (region.width - width) / 2, y: region.y + (region.height - height) / 2 });
    figure.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

function highlightLesion(number) {
  for (const element of selectAll("[data-lesion]")) element.classList.toggle("linked", element.dataset.lesion === number);
}

function applyControls() {
  const slope = 1 / width.valueAsNumber;
  for (const channel of selectAll("#window-filter [type=linear]")) {
    channel.setAttribute("slope", slope);
    channel.setAttribute("intercept", 0.5 - level.valueAsNumber * slope);
  }
  document.body.classList.toggle("windowed", slope !== 1 || level.valueAsNumber !== 0.5);
  document.body.classList.toggle("unmarked", !marks.checked);
  for (const slider of thresholds) {
    slider.nextElementSibling.value = slider.valueAsNumber.toFixed(2);
    for (const element of selectAll(`.${slider.dataset.kind}[data-score]`)) {
      element.classList.toggle("hidden", Number(element.dataset.score) < slider.valueAsNumber - 1e-12);
    }
  }
}

function resetControls() {
  for (const slider of [width, level, ...thresholds]) slider.value = slider.defaultValue;
  marks.checked = true;
  applyControls();
  figures.forEach(fitFigure);
}

for (const figure of figures) {
  figure.addEventListener("wheel", (event) => zoomFigure(figure, event), { passive: false });
  figure.addEventListener("pointerdown", (event) => startDrag(figure, event));
  figure.addEventListener("dblclick", () => fitFigure(figure));
  figure.addEventListener("contextmenu", (event) => event.preventDefault());
}
for (const card of selectAll(".lesion, .finding")) card.addEventListener("click", () => zoomToCrops(card));
for (const mark of selectAll(".marks [data-lesion]")) {
  const card = document.querySelector(`.lesion[data-lesion="${mark.dataset.lesion}"]`);
  mark.addEventListener("click", () => {
    card.scrollIntoView({ block: "nearest", inline: "nearest" });
    zoomToCrops(card);
  });
}
for (const type of ["pointerover", "focusin"]) {
  addEventListener(type, (event) => highlightLesion(event.target.closest("[data-lesion]")?.dataset.lesion));
}
document.getElementById("reset").addEventListener("click", resetControls);
addEventListener("input", applyControls);
addEventListener("resize", () => figures.forEach(fitFigure));
addEventListener("keydown", (event) => event.key.toLowerCase() === "m" && marks.click());
document.body.classList.add("scripted");
resetControls();
