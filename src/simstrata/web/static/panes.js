// The viewer's grid of images.

import { h } from "./page.js";

const [ACROSS, DOWN, CAPTION] = [6, 4, 20]; // As in viewer.css.

export class Panes {
  list = [];
  /** [camera, pane, x, y] of the pixel under the pointer, or null. */
  pointer = null;

  /** `changed()` is called when the images' size or the pointer changes, and `clicked(pane)` on a click. */
  constructor(element, changed, clicked) {
    Object.assign(this, { element, changed, clicked, width: 1 });
    new ResizeObserver(() => (this.#fit(), changed())).observe(element);
  }

  /** Each of `list` has a `camera`, a `name` and a `title`. Without any, `note` is shown. */
  set(list, note) {
    this.pointer = null;
    this.list = list.map((pane) => this.#build(pane));
    this.element.replaceChildren(...(list.length ? this.list.map((pane) => pane.figure) : [h("p", { className: "faint" }, note)]));
    this.#fit();
  }

  /** Draws one row's images in the same instant. */
  draw(list, answers, bitmaps) {
    list.forEach(({ canvas, remark, fault }, index) => {
      const bitmap = bitmaps[index];
      remark.textContent = answers[index].remark ?? "";
      fault.textContent = answers[index].error ?? "";
      fault.hidden = !!bitmap;
      Object.assign(canvas, { width: bitmap?.width ?? 1, height: bitmap?.height ?? 1 });
      if (bitmap) canvas.getContext("2d").drawImage(bitmap, 0, 0);
      bitmap?.close();
    });
  }

  #build(pane) {
    const canvas = h("canvas", { role: "img", ariaLabel: pane.title });
    const remark = h("span", { className: "faint number clipped" });
    const fault = h("p", { className: "bad", hidden: true });
    const caption = h("figcaption", {}, h("span", { className: "clipped" }, pane.title), remark);
    canvas.onpointermove = (event) => {
      const box = canvas.getBoundingClientRect();
      const x = ((event.clientX - box.left) / box.width) * pane.camera.width;
      const y = ((event.clientY - box.top) / box.height) * pane.camera.height;
      this.pointer = [pane.camera.name, pane.name, ...[x, y].map((at) => Math.max(Math.floor(at), 0))];
      this.changed();
    };
    canvas.onpointerleave = () => ((this.pointer = null), this.changed());
    canvas.onclick = () => this.clicked(pane);
    return { ...pane, canvas, remark, fault, figure: h("figure", {}, caption, canvas, fault) };
  }

  /** As large as fits. Many go four to a row if that costs little, so that each row is of one kind. */
  #fit() {
    const { clientWidth, clientHeight, style } = this.element;
    const count = this.list.length;
    const aspect = Math.min(...this.list.map(({ camera }) => camera.width / camera.height));
    const widthFor = (columns) => {
      const rows = Math.ceil(count / columns);
      return Math.min((clientWidth + ACROSS) / columns - ACROSS, ((clientHeight + DOWN) / rows - DOWN - CAPTION) * aspect);
    };
    const worth = (columns) => widthFor(columns) * (columns === 4 && count % 4 === 0 && count > 4 ? 1.25 : 1);
    const columns = this.list.map((_, i) => i + 1).reduce((best, next) => (worth(next) > worth(best) ? next : best), 1);
    const width = count ? Math.max(Math.floor(widthFor(columns)), 16) : 16;
    this.width = Math.ceil(width * devicePixelRatio);
    style.gridTemplateColumns = count ? `repeat(${columns}, ${width}px)` : "";
    for (const { canvas, camera } of this.list) {
      canvas.style.width = `${width}px`;
      canvas.style.height = `${Math.floor((width * camera.height) / camera.width)}px`;
      canvas.style.imageRendering = width > 2 * camera.width ? "pixelated" : "";
    }
  }
}
