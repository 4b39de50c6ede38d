// The page of `simstrata drive --scenario keyboard`.
import { watchControls } from "./controls.js";
import { $, connect, h, onKeys } from "./page.js";
import { refill, showImages } from "./teleop_station.js";

const PHASES = { loading: "Loading…", ready: "Ready", recording: "Recording", failed: "Cannot load", saving: "Saving…", finished: "Finished" };
const ADVICE = { ready: "Press B to start recording.", saving: "Rendering what you kept.", finished: "All is saved." };
const HELP = {
  keyboard: [["W", "Forward"], ["S", "Back"], ["A", "Turn left"], ["D", "Turn right"]],
  gamepad: [["Left stick", "Forward, back"], ["Right stick", "Turn"], ["Start", "Start, stop"], ["B", "Discard"]],
};
const CHOICES = ["scene", "robot", "scenario"];
const MAP_PIXELS = 720;

let status = { commands: [] };
let map = null;
let track = [];

const send = connect("/drive", async (message, blobs) => {
  const before = status;
  status = message;
  if (status.run !== before.run) askForMap({});
  if (status.run !== before.run || status.attempt !== before.attempt) track = [];
  if (status.place && String(status.place) !== String(track.at(-1))) track.push(status.place);
  show();
  await showImages([$("chase"), $("own")], blobs);
  send({ shown: true });
});
const askForMap = connect("/map", async (_, [blob]) => ((map = await createImageBitmap(blob)), drawMap()), () => askForMap({}));

const say = (command, more = {}) => status.commands.includes(command) && send({ command, ...more });
const toggle = () => say("start") || say("stop");
const once = (action) => (event) => event.repeat || action();
const buttons = ["start", "stop", "discard", "next", "finish"].map((command) => [command, $(`do-${command}`)]);
for (const [command, button] of buttons) button.onclick = () => (button.blur(), say(command));
for (const key of CHOICES) $(key).onchange = () => ($(key).blur(), say("choose", { [key]: $(key).value }));
onKeys({ b: once(toggle), n: once(() => say("next")), Delete: once(() => say("discard")) });
watchControls(send, () => ["KeyW", "KeyA", "KeyS", "KeyD"], (index) => (index === 9 ? toggle() : index === 1 && say("discard")));

function show() {
  const { phase, commands, choice, speeds } = status;
  $("phase").textContent = PHASES[phase];
  $("phase").className = phase;
  document.body.classList.toggle("finished", phase === "finished");
  for (const [command, button] of buttons) button.disabled = !commands.includes(command);
  $("do-stop").hidden = !($("do-start").hidden = phase === "recording");
  $("advice").textContent = `${status.message ?? ""} ${ADVICE[phase] ?? ""}`.trim();
  $("fault").textContent = speeds ? status.fault : "";
  if (!choice) return;
  for (const key of CHOICES) {
    $(key).disabled = !commands.includes("choose");
    refill($(key), [status.offered[key], choice[key]], ([names, chosen]) =>
      names.map((value) => h("option", { value, selected: value === chosen }, value.split("/").slice(-2).join("/"))));
  }
  refill($("help"), HELP[choice.scenario] ?? [], (lines) => lines.map(([key, text]) => h("span", {}, h("kbd", {}, key), text)));
  if (!speeds) return;
  $("count").textContent = `${status.kept} kept${status.saving ? `, saving ${status.saving}` : ""}`;
  $("clock").textContent = `${status.seconds.toFixed(1)} s`;
  $("speeds").textContent = `${speeds[0].toFixed(2)} m/s, ${speeds[1].toFixed(2)} rad/s`;
  $("about").textContent = $("about").title = status.run;
  drawMap();
}

function drawMap() {
  if (!map || !status.place) return;
  const scale = MAP_PIXELS / Math.max(map.width, map.height);
  const canvas = Object.assign($("map"), { width: map.width * scale, height: map.height * scale });
  const pen = Object.assign(canvas.getContext("2d"), { lineWidth: 4, lineJoin: "round", imageSmoothingEnabled: scale < 1 });
  const at = ([x, y]) => [(x + 0.5) * scale, (y + 0.5) * scale];
  pen.drawImage(map, 0, 0, canvas.width, canvas.height);
  for (const [points, colour] of [[status.route, "#2fae62"], [track, "#2b7de0"]]) {
    pen.beginPath();
    for (const point of points) pen.lineTo(...at(point));
    pen.strokeStyle = colour;
    pen.stroke();
  }
  const size = Math.max(status.radius * scale, 12);
  pen.translate(...at(status.place));
  pen.rotate(-status.heading);
  pen.beginPath();
  for (const [x, y] of [[1, 0], [-0.7, 0.7], [-0.3, 0], [-0.7, -0.7]]) pen.lineTo(x * size, y * size);
  pen.fillStyle = "#e0402b";
  pen.fill();
}
