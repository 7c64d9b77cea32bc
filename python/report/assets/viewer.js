// Draws the scenes that page.py packs. A 2D canvas needs no GPU, and a page may hold any number of them.
"use strict";

const payload = JSON.parse(document.getElementById("payload").textContent);
const buffers = payload.arrays.map((text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const upAxis = document.getElementById("up");

// Right, up and depth for an orthographic camera. scene_figure.py does the same.
function project(points, [yaw, pitch]) {
  const up = "xyz".indexOf(upAxis.value.at(-1));
  const flipped = upAxis.value.startsWith("-");
  const [cosYaw, sinYaw, cosPitch, sinPitch] = [yaw, pitch].flatMap((a) => [Math.cos(a), Math.sin(a)]);
  return Array.from({ length: points.length / 3 }, (_, index) => {
    const [a, b, c] = [1, 2, 3].map((shift) => points[3 * index + ((up + shift) % 3)] / 32767);
    const [x, y, z] = flipped ? [b, a, -c] : [a, b, c];
    const away = x * sinYaw + y * cosYaw;
    return { index, right: x * cosYaw - y * sinYaw, up: z * cosPitch + away * sinPitch, depth: away * cosPitch - z * sinPitch };
  });
}

function drawFrame(canvas, frame, camera, haze) {
  const size = (canvas.width = canvas.height = Math.round(canvas.clientWidth * devicePixelRatio));
  const context = canvas.getContext("2d");
  const colors = new Uint8Array(buffers[frame.colors]);
  const dots = project(new Int16Array(buffers[frame.points]), camera).sort((a, b) => b.depth - a.depth);
  const radius = size * Math.min(0.017, 0.065 / dots.length ** 0.25); // sparse clouds get larger dots
  context.strokeStyle = "rgb(0 0 0 / 28%)";
  context.lineWidth = size / 500;
  for (const { index, right, up, depth } of dots) {
    const fade = haze * Math.max(0, Math.min(1, depth + 0.15));
    context.fillStyle = `rgb(${colors.slice(3 * index, 3 * index + 3).map((c) => c + (255 - c) * fade).join(" ")})`;
    context.beginPath();
    context.arc(size * (0.5 + 0.485 * right), size * (0.5 - 0.485 * up), radius * (1 - depth / 6), 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
}

function animate(section, scene) {
  const [slider, output, button, views] = ["input", "output", ".play", ".views"].map((q) => section.querySelector(q));
  let camera = payload.camera;
  let waiting = false;

  function draw() {
    waiting = false;
    const step = slider ? slider.valueAsNumber : 0;
    if (output) output.textContent = scene.steps[step];
    views.querySelectorAll("figure").forEach((figure, number) => {
      const frame = scene.views[number][step];
      figure.querySelector("small").textContent = frame.note;
      drawFrame(figure.querySelector("canvas"), frame, camera, scene.haze);
    });
  }
  function redraw() {
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }
  function turn(yaw, pitch) {
    camera = [camera[0] + yaw, Math.max(-Math.PI / 2, Math.min(Math.PI / 2, camera[1] + pitch))];
    redraw();
  }

  let pointer;
  views.addEventListener("pointerdown", (event) => {
    if (event.target.tagName !== "CANVAS") return;
    event.target.setPointerCapture(event.pointerId);
    pointer = event;
  });
  views.addEventListener("pointermove", (event) => {
    if (!event.target.hasPointerCapture(event.pointerId)) return;
    turn((event.clientX - pointer.clientX) / 90, (event.clientY - pointer.clientY) / 90);
    pointer = event;
  });
  views.addEventListener("keydown", (event) => {
    const angles = { ArrowLeft: [-0.2, 0], ArrowRight: [0.2, 0], ArrowUp: [0, -0.2], ArrowDown: [0, 0.2] }[event.key];
    if (!angles) return;
    event.preventDefault();
    turn(...angles);
  });
  views.addEventListener("dblclick", () => {
    camera = payload.camera;
    redraw();
  });

  let timer = null;
  slider?.addEventListener("input", redraw);
  button?.addEventListener("click", () => {
    const advance = () => {
      slider.value = (slider.valueAsNumber + 1) % scene.steps.length;
      redraw();
    };
    clearInterval(timer);
    timer = timer === null ? setInterval(advance, Math.min(900, 3000 / scene.steps.length)) : null;
    button.setAttribute("aria-pressed", timer !== null);
  });
  section.querySelector(".enlarge").addEventListener("click", (event) => {
    event.target.setAttribute("aria-pressed", views.classList.toggle("large"));
    redraw();
  });
  upAxis.addEventListener("change", redraw);
  addEventListener("resize", redraw);
  draw();
}

for (const [name, scene] of Object.entries(payload.scenes)) animate(document.getElementById(name), scene);
