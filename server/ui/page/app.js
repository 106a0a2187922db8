// Connects the parts of the page.

import { Chat } from "./chat.js";
import { ConnectionView } from "./connection-view.js";
import { part } from "./dom.js";
import { LoadView } from "./load-view.js";
import { showModel } from "./model-view.js";
import { Monitor } from "./monitor.js";
import { Panel } from "./panel.js";
import { Settings } from "./settings.js";

const panel = new Panel();
const settings = new Settings();
const loadView = new LoadView();
const connection = new ConnectionView(() => monitor.refresh());

const chat = new Chat(settings, {
  onBadSettings() {
    panel.open();
    settings.pointAtMistake();
  },
  onFailure: () => monitor.refresh(),
});

const monitor = new Monitor({
  onProps(props) {
    showModel(props);
    settings.showDefaults(props);
    chat.setVision(props.modalities.vision);
  },
  onReady(load) {
    connection.showReady();
    loadView.show(load);
    chat.setReady(true);
  },
  onError(error) {
    if (error.body.code === "invalid_api_key") panel.uncoverChat();
    connection.showError(error);
    loadView.clear();
    chat.setReady(false);
  },
});

part("#new-chat").addEventListener("click", () => {
  panel.uncoverChat();
  chat.clear();
});
monitor.refresh();
