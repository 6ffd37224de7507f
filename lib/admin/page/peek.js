// The list of messages, which is read only when asked for.

/**
 * @typedef {{id: string, timestamp: number, attempts: number, lane: string, client_id: string,
 *   body_size: number, due?: number, expires?: number, key?: string, body?: string,
 *   body_base64?: string, headers?: {name: string, value: string}[]}} Peeked
 */

const BODY_BYTES_SHOWN = 4096;
let peeksBegun = 0;

/** @param {number} nanoseconds */
const moment = (nanoseconds) => new Date(nanoseconds / 1e6).toLocaleString();

/** @param {string} base64 */
const inHex = (base64) => [...atob(base64)].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");

/**
 * @param {Peeked} message
 * @param {string} state
 */
function messageCard(message, state) {
  const { body, body_size: size, due, expires, headers = [] } = message;
  const facts = [
    `published ${moment(message.timestamp)}`,
    `attempts ${message.attempts}`,
    body !== undefined && size > BODY_BYTES_SHOWN ? `first ${bytes(BODY_BYTES_SHOWN)} of ${bytes(size)}` : bytes(size),
    message.lane && `lane ${message.lane}`,
    message.key && `key ${message.key}`,
    message.client_id && `client ${message.client_id}`,
    due && `${state === "in_flight" ? "times out" : "due"} ${moment(due)}`,
    expires && `expires ${moment(expires)}`,
  ];
  const isBinary = /[^\P{Cc}\t\r\n]|\uFFFD/u.test(body ?? "");
  return el("article", {},
    el("div", { class: "bar" },
      el("code", {}, message.id), ...facts.map((fact) => Boolean(fact) && el("bdi", { class: "quiet" }, String(fact)))),
    headers.length > 0 &&
      el("pre", { class: "headers quiet" }, headers.map(({ name, value }) => `${name}: ${value}`).join("\n")),
    body !== undefined && el("pre", { class: "body" }, body),
    isBinary && el("pre", { class: "hex quiet" }, inHex(message.body_base64 ?? "")));
}

function clearMessages() {
  peeksBegun += 1;
  byId("messages", HTMLElement).replaceChildren();
}

/** @param {Place} place */
async function peek(place) {
  const form = new FormData(byId("peek-form", HTMLFormElement));
  const state = String(form.get("state"));
  const lane = String(form.get("lane"));
  const limits = { count: String(form.get("count")), cut_body_at: String(BODY_BYTES_SHOWN) };
  const turn = ++peeksBegun;
  /** @type {Element[]} */
  let shown;
  try {
    const answer = await call("GET", "peek", { ...place, ...limits, state, ...(lane === "*" ? {} : { lane }) });
    const { messages, truncated } = /** @type {{messages: Peeked[], truncated: boolean}} */ (answer);
    shown = messages.map((message) => messageCard(message, state));
    if (truncated) shown.push(el("p", { class: "quiet" }, "The list ends at 16 MiB; there may be more."));
    if (messages.every(({ body }) => body === undefined)) {
      const note = messages.length > 0 ? "Bodies are hidden: the application has not set show_bodies." : "None";
      shown.unshift(el("p", { class: "quiet" }, note));
    }
  } catch (error) {
    shown = [el("p", { class: "error" }, reason(error))];
  }
  if (turn === peeksBegun) byId("messages", HTMLElement).replaceChildren(...shown);
}

/** @param {Item | undefined} item */
function showPeekForm(item) {
  const stats = item?.stats;
  byId("peek", HTMLElement).hidden = !stats;
  const lanes = stats && "lanes" in stats && stats.lanes.length > 1 ? stats.lanes : [];
  const select = byId("peek-lane", HTMLSelectElement);
  select.hidden = lanes.length === 0;
  patch(select, [
    el("option", { value: "*" }, "All lanes"),
    ...lanes.map(({ lane_name: name }) => el("option", { value: name }, name || "(baseline)")),
  ]);
}
