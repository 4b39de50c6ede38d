// The guided flow. The server keeps all state; each step here only shows it and says what the user did.
import { $, connect, h } from "./page.js";
import { showCalibration } from "./flow_calibration.js";
import { showSettings } from "./flow_settings.js";
import { refill, showImages, station } from "./teleop_station.js";

const STEPS = { device: "Device", calibrate: "Calibration", settings: "Settings", record: "Record", generate: "Generate", results: "Play and export" };
const DEVICES = {
  keyboard: ["Keyboard", "Nothing to plug in"],
  gamepad: ["Gamepad", "Through this browser"],
  so101: ["SO-101 leader", "Calibrated with LeRobot"],
  gello: ["GELLO", "Seven joints, for the Panda"],
  omx: ["OMX leader", "For the SO-101 or the Panda"],
  koch: ["Koch leader", "Calibrated with LeRobot"],
};
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const cautions = (lines) => lines.map((line) => h("p", { className: "caution" }, line));

const send = connect("/flow", async (state, blobs) => {
  await show(state, blobs);
  send({ shown: true });
});
const ask = (name, more = {}) => send({ do: name, ...more });
const showStation = station($("record"), send);

for (const button of document.querySelectorAll("[data-do]")) button.onclick = () => (button.blur(), ask(button.dataset.do));
$("devices").append(...Object.entries(DEVICES).map(([device, [title, text]]) =>
  h("button", { id: `device-${device}`, onclick: () => ask("choose", { device }) }, h("b", {}, title), h("span", {}, text))));
$("connect").onclick = () => ask("connect", { serial: $("serial").value.trim(), bridge: $("bridged").hidden ? "" : $("bridge").value.trim() });
$("scrub").oninput = () => ask("seek", { row: $("scrub").valueAsNumber });
$("go").onclick = () => ask("generate", { episodes: $("count-wanted").value, workers: $("workers").value });

const SHOW = {
  welcome({ unfinished, episodes, path }) {
    $("welcome-title").textContent = unfinished ? "A recording was left unfinished" : "Welcome back";
    $("welcome-text").textContent = `${path} holds ${[episodes && counted(episodes, "demonstration"), unfinished && "a recording in progress"].filter(Boolean).join(" and ")}.`;
  },

  device({ device, is_leader, can_bridge, serial, bridge, ports, fault, about }) {
    for (const name in DEVICES) $(`device-${name}`).ariaPressed = name === device;
    $("connection").hidden = !is_leader;
    $("bridged").hidden = !can_bridge;
    refill($("ports"), [device, ports], () => {
      [$("serial").value, $("bridge").value] = [serial ?? "", bridge ?? ""];
      return ports.map((value) => h("option", { value }));
    });
    $("readiness").textContent = fault || "Ready";
    $("readiness").className = fault ? "bad" : "good";
    $("device-next").disabled = Boolean(fault);
    refill($("found"), about, () => Object.entries(about).flatMap(([key, value]) => [h("dt", {}, key), h("dd", {}, value)]));
  },

  calibrate: (state) => showCalibration(state, ask, cautions),
  settings: (state) => showSettings(state, ask, cautions),

  review({ of, count, samples, chosen, row, rows, fps, playing, path, note, advice, exported, has_generated }) {
    const recorded = of === "recorded";
    $("review-title").textContent = recorded ? `${counted(count, "demonstration")} recorded` : `${counted(count, "episode")} generated`;
    $("review-text").textContent = `${note} In ${path}`;
    $("generate-word").textContent = recorded ? "Generate" : "Generate again";
    for (const button of document.querySelectorAll("[data-of]")) button.hidden = button.dataset.of !== of;
    $("to-generated").hidden ||= !has_generated;
    refill($("review-advice"), advice, cautions);
    $("episodes").hidden = samples.length < 2;
    refill($("episodes"), [samples, chosen], () => samples.map((index) =>
      h("button", { ariaPressed: index === chosen, title: `Play episode ${index}`, onclick: () => ask("watch", { index }) }, String(index))));
    $("play").textContent = playing ? "Pause" : "Replay";
    Object.assign($("scrub"), { max: rows - 1 });
    if (!$("scrub").matches(":active")) $("scrub").value = row;
    $("film-time").textContent = `${(row / fps).toFixed(1)} of ${((rows - 1) / fps).toFixed(1)} s`;
    $("exported").textContent = exported;
  },

  generate({ running, stopping, cores, kept, wanted, attempts, stages, stage, advice }) {
    $("workers").value ||= cores;
    $("go").hidden = $("generate-back").hidden = $("count-wanted").disabled = $("workers").disabled = running;
    Object.assign($("stop"), { hidden: !running, disabled: stopping, textContent: stopping ? "Stopping after this attempt…" : "Stop, and keep what is done" });
    $("working").hidden = !wanted;
    const figures = [["kept", `${kept} of ${wanted}`], ["success rate", attempts ? `${Math.round((100 * kept) / attempts)}%` : "–"], ["attempts", `${attempts}`]];
    refill($("figures"), figures, () => figures.map(([name, value]) => h("p", { className: "card" }, h("strong", {}, value), h("span", { className: "faint" }, name))));
    $("generated").value = wanted ? kept / wanted : 0;
    refill($("stages"), [stages, stage], () => stages.map((name, i) => h("li", { className: stage[i] }, name)));
    refill($("generate-advice"), advice, cautions);
  },
};

function show({ step, state, error, busy, calibrates }, blobs) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== step;
  const now = step === "review" ? (state.of === "recorded" ? "record" : "results") : step;
  refill($("steps"), [now, calibrates], () => Object.entries(STEPS)
    .filter(([name]) => name !== "calibrate" || calibrates)
    .map(([name, text]) => h("li", { className: name === now ? "now" : "" }, text)));
  $("error").textContent = error;
  $("busy").textContent = busy;
  if (step === "record") return showStation(state, blobs);
  SHOW[step]?.(state);
  const images = step in SHOW ? [...$(step).querySelectorAll("img")] : [];
  return showImages(images, blobs.slice(0, images.length));
}
