// The conversation: asking, stopping, asking again and starting over. It outlives a reload, but not the tab.

import { ApiError, streamChat } from "./api.js";
import { Composer } from "./composer.js";
import { announce, part } from "./dom.js";
import { loadTurns, saveTurns } from "./history.js";
import { Pacer } from "./pacer.js";
import { describe } from "./problems.js";
import { Scroller } from "./scroller.js";
import { addChunk, messagesFor, newTurn } from "./turn.js";
import { TurnView } from "./turn-view.js";

/** @import {Settings} from "./settings.js" */
/** @import {Message, Turn} from "./turn.js" */

export class Chat {
  #settings;
  #listener;
  /** @type {TurnView[]} */
  #views = [];
  /** @type {AbortController | null} Of the answer that is under way */
  #request = null;
  #scroller = new Scroller();
  #pacer = new Pacer(() => this.#request && this.#scroller.around(() => this.#views.at(-1)?.draw()));
  #composer = new Composer({ onSend: (message) => this.#send(message), onStop: () => this.#stop() });

  /**
   * @param {Settings} settings
   * @param {{onBadSettings: () => void, onFailure: () => void}} listener
   */
  constructor(settings, listener) {
    this.#settings = settings;
    this.#listener = listener;
    for (const turn of loadTurns()) this.#add(turn).finish();
    this.#scroller.toEnd();
    this.#composer.focus();
    // Before the browser breaks the connection, which would pass for the server's fault.
    window.addEventListener("beforeunload", () => this.#stop());
    window.addEventListener("pagehide", () => this.#stop());
  }

  /** @param {boolean} ready Whether the server can take a request */
  setReady(ready) {
    this.#composer.setReady(ready);
    part("#turns").classList.toggle("unready", !ready);
  }

  /** @param {boolean} hasVision Whether the model takes pictures */
  setVision(hasVision) {
    this.#composer.setVision(hasVision);
  }

  clear() {
    this.#stop();
    while (this.#views.length > 0) this.#removeLast();
    this.#save();
    this.#scroller.toEnd();
    this.#composer.focus();
  }

  /** @param {Message} message */
  #send(message) {
    if (!this.#checkSettings()) return false;
    this.#ask(message);
    return true;
  }

  #regenerate() {
    if (!this.#checkSettings()) return;
    this.#ask(this.#removeLast());
    this.#composer.focus();
  }

  #edit() {
    this.#composer.restore(this.#removeLast());
    this.#save();
  }

  #checkSettings() {
    if (!this.#settings.valid) this.#listener.onBadSettings();
    return this.#settings.valid;
  }

  /** @param {Message} message */
  async #ask(message) {
    const messages = messagesFor(this.#settings.systemPrompt, this.#turns, message);
    const { turn } = this.#add(newTurn(message));
    this.#request = new AbortController();
    const { signal } = this.#request;
    this.#composer.setBusy(true);
    this.#scroller.toEnd();
    announce("Answering");
    try {
      for await (const chunk of streamChat({ ...this.#settings.requestFields, messages }, signal)) {
        if (signal.aborted) return;
        addChunk(turn, chunk);
        this.#pacer.request();
      }
    } catch (error) {
      if (signal.aborted) return;
      turn.problem = describe(ApiError.from(error));
      this.#listener.onFailure();
    }
    if (!signal.aborted) this.#stop();
  }

  /** Ends the answer that is under way, and keeps what has arrived. */
  #stop() {
    const view = this.#views.at(-1);
    if (!this.#request || !view) return;
    this.#request.abort();
    this.#request = null;
    this.#scroller.around(() => view.finish());
    this.#composer.setBusy(false);
    this.#save();
    announce(view.turn.problem?.title ?? (view.turn.finishReason ? "The answer is complete" : "Stopped"));
  }

  get #turns() {
    return this.#views.map((view) => view.turn);
  }

  /** @param {Turn} turn */
  #add(turn) {
    const view = new TurnView(turn, { onRegenerate: () => this.#regenerate(), onEdit: () => this.#edit() });
    this.#views.push(view);
    part("#turns").append(view.element);
    return view;
  }

  /** @returns {Message} What the user sent in it */
  #removeLast() {
    const view = this.#views.pop();
    view?.element.remove();
    return view?.turn ?? { question: "", pictures: [] };
  }

  #save() {
    saveTurns(this.#turns);
  }
}
