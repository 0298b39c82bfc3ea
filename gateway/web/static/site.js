// Conveniences only: every page and form works without this file.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function get(url) {
  // A redirect means that the session has ended.
  const response = await fetch(url, { redirect: "error" });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response;
}

async function fetchPart(url) {
  return new DOMParser().parseFromString(await (await get(url)).text(), "text/html");
}

function offerCopying() {
  if (!navigator.clipboard) return;
  for (const button of all("[data-copy]")) {
    button.hidden = false;
    button.onclick = async () => {
      await navigator.clipboard.writeText(button.previousElementSibling.textContent);
      button.textContent = "Copied";
    };
  }
}

// Unticking a step unticks those that need it, and ticking one ticks those that it needs, as the gateway would count them.
function linkSteps() {
  const boxes = new Map(all("input[type=checkbox][name=step]").map((box) => [box.value, box]));
  const needs = (box) => box.dataset.needs.split(" ").filter(Boolean).map((id) => boxes.get(id));
  const settle = (ticked) => {
    const steps = [...boxes.values()];
    // A step can need a later one, so this goes on until none lacks another.
    const lacking = () => steps.find((box) => box.checked && needs(box).some((other) => !other.checked));
    for (let box = lacking(); box; box = lacking()) {
      if (ticked) needs(box).forEach((other) => (other.checked = true));
      else box.checked = false;
    }
    for (const box of steps) box.closest(".step").classList.toggle("skipped", !box.checked);
    const out = steps.filter((box) => !box.checked).map((box) => box.value);
    const chosen = document.getElementById("chosen");
    if (!chosen) return;
    chosen.textContent = `${steps.length - out.length} of ${steps.length} steps will run.`;
    if (out.length) chosen.append(` Left out: ${out.join(", ")}.`);
  };
  for (const box of boxes.values()) box.onchange = () => settle(box.checked);
  if (boxes.size) settle(false);
}

async function checkDrift() {
  const offer = document.querySelector("[data-check]");
  if (!offer) return;
  const link = offer.firstElementChild;
  offer.textContent = "Checking whether the plan still fits the cluster…";
  try {
    offer.replaceWith(...(await fetchPart(offer.dataset.check)).body.children);
  } catch {
    offer.replaceChildren(link);
  }
}

function countDown() {
  for (const time of all("[data-deadline]")) {
    const minutes = Math.floor((Date.parse(time.dateTime) - Date.now()) / 60000);
    if (minutes >= 120) continue;
    const span = minutes > 1 ? `${minutes} minutes` : minutes === 1 ? "1 minute" : "under a minute";
    time.textContent = minutes < 0 ? "time is up" : `${span} left`;
  }
}

// While a person can still approve, their ticks are never replaced: the gateway refuses them if they no longer fit.
async function follow() {
  for (let plan; (plan = document.getElementById("plan"))?.dataset.progress; ) {
    await pause(plan.dataset.status === "APPLYING" ? 700 : 2500);
    if (document.hidden) continue;
    try {
      const now = await (await get(plan.dataset.progress)).json();
      if (now.status === "PENDING" && document.getElementById("approve")) continue;
      if (String(now.version) !== plan.dataset.version) {
        await refresh(plan);
      } else if (now.status === "APPLYING") {
        plan.querySelector("progress").value = document.getElementById("done").textContent = now.done;
      }
    } catch {
      await pause(5000);
    }
  }
}

async function refresh(plan) {
  const page = await fetchPart(location.pathname);
  const reason = page.querySelector("[name=reason]");
  if (reason) reason.value = plan.querySelector("[name=reason]")?.value ?? "";
  document.title = page.title;
  plan.replaceWith(page.getElementById("plan"));
  enhance();
}

// A window is in UTC, and whoever approves it thinks in their own time.
function addLocalTimes() {
  for (const time of all("[data-local]")) {
    const moment = new Date(time.dateTime);
    if (moment.getTimezoneOffset()) time.append(` (your time: ${moment.toLocaleString([], { dateStyle: "medium", timeStyle: "short" })})`);
  }
}

function enhance() {
  addLocalTimes();
  offerCopying();
  linkSteps();
  checkDrift();
}

enhance();
follow();
setInterval(countDown, 10000);
