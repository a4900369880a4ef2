// Each chart is a function from a series to {note, traces, layout}, or to a note alone if it has nothing to draw.
"use strict";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const whole = (value) => Math.round(value).toLocaleString("en");
const brief = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const signed = (change) => `${change > 0 ? "+" : ""}${(100 * change).toFixed(1)}%`;
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const largest = (items, size) => items.reduce((best, item) => (size(item) > size(best) ? item : best));
const few = (items, most) => items.filter((_, index) => index % Math.ceil(items.length / most) === 0);
const commitOf = (point) => point.commit?.slice(0, 7) ?? `run ${point.number + 1}`;

// Plotly reads tags and links in its labels, so every name passes through here.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const label = (text) => plain(text.length > 22 ? `…${text.slice(-21)}` : text);
const hover = (texts) => ({ hovertext: texts.map((lines) => lines.map(plain).join("<br>")), hoverinfo: "text" });

const CAUSES = [
  ["issue", "Issue", "blue"],
  ["stalls", "Stalls", "amber"],
  ["branches", "Branches", "violet"],
  ["flash_waits", "Flash waits", "green"],
  ["cache_misses", "Cache misses", "red"],
];

function layerRows(layers) {
  const tickvals = layers.map((_, index) => index);
  return {
    height: Math.max(260, 100 + (layers.length > 16 ? 17 : 24) * layers.length),
    yaxis: { tickvals, ticktext: layers.map((layer) => label(layer.name)), range: [layers.length - 0.5, -0.5], showgrid: false },
  };
}

function cyclesChart({ latest: { layers } }) {
  const total = sum(layers.map((layer) => layer.cycles));
  if (!total) return { note: "This record has no cycles by layer." };
  const bars = (name, hue, cyclesOf) => ({
    type: "bar", orientation: "h", name, x: layers.map(cyclesOf), marker: { color: colour(hue) },
    ...hover(layers.map((layer) => [
      `${layer.name} (${layer.kernel ?? layer.op})`,
      `${name}: ${whole(cyclesOf(layer))} of its ${whole(layer.cycles ?? 0)}`,
    ])),
  });
  const split = layers.some((layer) => layer.causes);
  const top = largest(layers, (layer) => layer.cycles ?? 0);
  const waiting = 1 - sum(layers.map((layer) => layer.causes?.issue)) / sum(layers.flatMap((l) => Object.values(l.causes ?? {})));
  return {
    note: `${top.name} takes ${percent(top.cycles / total)}. ` +
      (split ? `Stalls, branches and memory take ${percent(waiting)} of the whole.` : "This record has no causes."),
    traces: split
      ? CAUSES.map(([key, name, hue]) => bars(name, hue, (layer) => layer.causes?.[key] ?? 0))
      : [bars("Cycles", "blue", (layer) => layer.cycles ?? 0)],
    layout: { ...layerRows(layers), barmode: "stack", xaxis: { title: { text: "cycles" } } },
  };
}

function analyticChart({ latest: { layers, cycles_source } }) {
  const totals = Object.fromEntries(["macs", "bytes_moved", "cycles"].map((key) => [key, sum(layers.map((l) => l[key]))]));
  if (!totals.cycles || !(totals.macs || totals.bytes_moved)) return { note: "This record has no analytic costs by layer." };
  const share = (layer, key) => (layer[key] ?? 0) / totals[key];
  const trace = (key, name, style) => ({
    name, x: layers.map((layer) => share(layer, key)), y: layers.map((_, index) => index), ...style,
    ...hover(layers.map((layer) => [
      layer.name,
      `${name}: ${whole(layer[key] ?? 0)} (${percent(share(layer, key))})`,
      ...(layer.macs ? [`${brief((layer.cycles ?? 0) / layer.macs)} cycles a MAC`] : []),
    ])),
  });
  const dots = (symbol, hue) => ({ mode: "markers", cliponaxis: false, marker: { symbol, size: 9, color: colour(hue) } });
  const surprise = largest(layers, (layer) => share(layer, "cycles") - share(layer, "macs"));
  return {
    note: totals.macs
      ? `${surprise.name} has ${percent(share(surprise, "macs"))} of the MACs and takes ${percent(share(surprise, "cycles"))} of the cycles.`
      : "This model has no MACs.",
    traces: [
      trace("cycles", `Cycles (${cycles_source === "counter" ? "counter" : "modelled"})`, { type: "bar", orientation: "h", marker: { color: colour("grey") } }),
      ...(totals.macs ? [trace("macs", "MACs", dots("diamond", "blue"))] : []),
      ...(totals.bytes_moved ? [trace("bytes_moved", "Bytes moved", dots("circle", "amber"))] : []),
    ],
    layout: { ...layerRows(layers), xaxis: { title: { text: "share of the model" }, tickformat: ".0%" } },
  };
}

function memoryChart({ latest: { layers, buffers } }) {
  if (!buffers?.length) return { note: "This record has no memory plan." };
  const nameOf = (index) => layers[index]?.name ?? `layer ${index}`;
  const boxes = (name, hue, chosen) => ({
    type: "bar", name, marker: { color: colour(hue), line: { color: colour("card"), width: 1 } },
    x: chosen.map((b) => (b.first + b.last) / 2), width: chosen.map((b) => b.last - b.first + 0.94),
    base: chosen.map((b) => b.offset), y: chosen.map((b) => b.nbytes),
    ...hover(chosen.map((b) => [
      `${whole(b.nbytes)} B at offset ${whole(b.offset)}`,
      b.first === b.last ? `during ${nameOf(b.first)}` : `from ${nameOf(b.first)} to ${nameOf(b.last)}`,
    ])),
  });
  const indices = layers.length ? layers.map((_, index) => index) : buffers.map((b) => b.first);
  const live = (index) => sum(buffers.filter((b) => b.first <= index && index <= b.last).map((b) => b.nbytes));
  const peak = largest(indices, live);
  const end = (b) => b.offset + b.nbytes;
  const reach = end(largest(buffers, end));
  const overlap = live(peak) > reach ? ", with its output over its input" : "";
  const tickvals = few(indices, 14);
  const ticks = { tickvals, ticktext: tickvals.map((index) => label(nameOf(index))), tickangle: -35 };
  return {
    note: `The buffers reach ${whole(reach)} B. ${nameOf(peak)} uses the most: ${whole(live(peak))} B${overlap}.`,
    traces: [
      boxes("Activations", "blue", buffers.filter((b) => !b.scratch)),
      boxes("Scratch", "amber", buffers.filter((b) => b.scratch)),
    ],
    layout: { height: 360, barmode: "overlay", xaxis: { ...ticks, showgrid: false }, yaxis: { title: { text: "offset in the arena, bytes", standoff: 12 } } },
  };
}

function historyChart({ points, steps, length, step_count }) {
  if (length < 2) return { note: "There is one result so far. Give the report those of several commits to see a history." };
  const at = new Map(points.map((point) => [point.number, point]));
  const place = (chosen) => ({ x: chosen.map((p) => p.number), y: chosen.map((p) => p.cycles) });
  const describe = (p) => [
    commitOf(p) + (p.seconds ? `, ${new Date(p.seconds * 1000).toISOString().slice(0, 10)}` : ""),
    `${whole(p.cycles)} cycles`,
  ];
  const marks = (name, hue, symbol, chosen) => ({
    name, ...place(chosen.map((step) => at.get(step.number))), cliponaxis: false,
    mode: steps.length <= 8 ? "markers+text" : "markers", marker: { symbol, size: 11, color: colour(hue) },
    text: chosen.map((step) => signed(step.change)), textposition: "top right", textfont: { color: colour(hue) },
    ...hover(chosen.map((step) => [...describe(at.get(step.number)), ...step.notes])),
  });
  const ticks = few(points, 6);
  return {
    note: `${whole(length)} results, with ${whole(step_count)} step${step_count === 1 ? "" : "s"} that the gate would notice.` +
      (points.length < length ? ` Thinned to ${whole(points.length)} points.` : "") +
      (steps.length < step_count ? ` The ${steps.length} largest steps are marked.` : ""),
    traces: [
      {
        ...place(points), ...hover(points.map(describe)), showlegend: false,
        mode: points.length <= 60 ? "lines+markers" : "lines", marker: { size: 4 }, line: { shape: "hv", color: colour("blue") },
      },
      marks("Slower", "red", "triangle-up", steps.filter((step) => step.change > 0)),
      marks("Faster", "green", "triangle-down", steps.filter((step) => step.change < 0)),
      marks("Run differently", "amber", "diamond", steps.filter((step) => step.change === 0)),
    ],
    layout: {
      height: steps.length ? 250 : 360,
      xaxis: { tickvals: ticks.map((p) => p.number), ticktext: ticks.map((p) => plain(commitOf(p))), ticklabelstandoff: 6, showgrid: false },
      yaxis: { title: { text: "cycles", standoff: 12 } },
    },
  };
}

function draw(card, { note, traces, layout }) {
  card.querySelector(".note").textContent = note;
  const chart = card.querySelector(".chart");
  chart.style.height = `${layout?.height ?? 0}px`;
  if (!traces) return Plotly.purge(chart);
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true };
  return Plotly.react(chart, traces, {
    ...layout, width: chart.clientWidth,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ticklabelstandoff: 6, ...layout.yaxis },
    margin: { l: 10, r: 20, t: 30, b: 10 },
    paper_bgcolor: "transparent", plot_bgcolor: "transparent", hovermode: "closest", hoverlabel: { align: "left" },
    font: { family: getComputedStyle(card).fontFamily, size: 12, color: colour("faint") },
    showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
  }, { displayModeBar: false });
}
