// A region of the page that shows one view at a time.

import { h, patchContent } from "./dom.js";
import { renderNotice } from "./widgets.js";

const MIN_WIDTH_PX = 280;

export class Pane {
  #latestRequestId = 0;
  #viewKey = null;

  /** `element` is the container whose content the pane replaces. */
  constructor(element) {
    this.element = element;
  }

  /**
   * Show the content that `renderView()` resolves to, or its error. The result is discarded if a later call
   * has started. If `viewKey` has changed, no element is reused and the pane scrolls to the top.
   */
  async showView(viewKey, renderView) {
    const requestId = ++this.#latestRequestId;
    const isNewView = viewKey !== this.#viewKey;
    this.element.ariaBusy = isNewView ? "true" : null;
    const content = await renderView().catch((error) => renderNotice("This cannot be shown", error.message));
    if (requestId !== this.#latestRequestId) return;
    this.#viewKey = viewKey;
    this.element.ariaBusy = null;
    patchContent(this.element, h("div", { "data-key": viewKey }, content));
    if (isNewView) this.element.scrollTop = 0;
  }

  /** The width available to a view, in CSS pixels. */
  get width() {
    return Math.max(this.element.clientWidth, MIN_WIDTH_PX);
  }
}
