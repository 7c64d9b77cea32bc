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

// Each pixel's nearest dot, or -1, and its depth. A scan has too many dots to draw them as paths while it turns.
function rasterize(dots, size, zoom) {
  const nearest = new Int32Array(size * size).fill(-1);
  const depths = new Float32Array(size * size).fill(Infinity);
  const usual = size * Math.sqrt(zoom) * Math.min(0.017, 0.1 / dots.length ** 0.3); // sparse clouds get larger dots
  for (const { index, right, up, depth } of dots) {
    const x = size * (0.5 + 0.48 * zoom * right), y = size * (0.5 - 0.48 * zoom * up), radius = usual * (1 - depth / 6);
    for (let row = Math.max(0, Math.ceil(y - radius)); row < Math.min(size, y + radius); row++) {
      const half = Math.sqrt(radius ** 2 - (row - y) ** 2);
      for (let column = Math.max(0, Math.ceil(x - half)); column < Math.min(size, x + half); column++) {
        const pixel = row * size + column;
        if (depth >= depths[pixel]) continue;
        depths[pixel] = depth;
        nearest[pixel] = index;
      }
    }
  }
  return { nearest, depths };
}

// A pixel darkens where it stands in front of its neighbours, which draws outlines. Far points turn transparent.
function drawFrame(canvas, frame, camera, zoom, haze) {
  const size = (canvas.width = canvas.height = Math.max(200, Math.min(1400, 2 * canvas.clientWidth)));
  const colors = new Uint8Array(buffers[frame.colors]);
  const { nearest, depths } = rasterize(project(new Int16Array(buffers[frame.points]), camera), size, zoom);
  const image = new ImageData(size, size);
  const across = Math.ceil(size / 400), down = across * size;
  for (let pixel = down; pixel < size * size - down; pixel++) {
    if (nearest[pixel] < 0) continue;
    const behind = Math.max(depths[pixel - across], depths[pixel + across], depths[pixel - down], depths[pixel + down]);
    const shade = 1 - 0.33 * Math.max(0, Math.min(1, (behind - depths[pixel]) / 0.05));
    for (let c = 0; c < 3; c++) image.data[4 * pixel + c] = shade * colors[3 * nearest[pixel] + c];
    image.data[4 * pixel + 3] = 255 * (1 - haze * Math.max(0, Math.min(1, depths[pixel] + 0.15)));
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function animate(section, scene) {
  const [slider, output, button, zoom, views] = [".step", "output", ".play", ".zoom", ".views"].map((q) => section.querySelector(q));
  let camera = scene.camera;
  let waiting = false;

  function draw() {
    waiting = false;
    const step = slider ? slider.valueAsNumber : 0;
    if (slider) {
      output.textContent = scene.steps[step];
      slider.setAttribute("aria-valuetext", scene.steps[step]);
    }
    views.querySelectorAll("figure").forEach((figure, number) => {
      const frame = scene.views[number][step];
      figure.querySelector("small").textContent = frame.note;
      drawFrame(figure.querySelector("canvas"), frame, camera, zoom?.valueAsNumber ?? 1, scene.haze);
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
  function reset() {
    camera = scene.camera;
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
    if (event.altKey || !(angles || event.key === "Home")) return; // Alt and an arrow is the browser's Back
    event.preventDefault();
    if (angles) turn(...angles);
    else reset();
  });
  views.addEventListener("dblclick", reset);

  let timer = null;
  function advance() {
    slider.value = (slider.valueAsNumber + 1) % scene.steps.length;
    redraw();
  }
  function play(playing) {
    clearInterval(timer);
    timer = playing ? setInterval(advance, Math.min(900, 3000 / scene.steps.length)) : null;
    button.textContent = playing ? "Pause" : "Play";
  }
  button?.addEventListener("click", () => play(timer === null));
  slider?.addEventListener("pointerdown", () => play(false));
  slider?.addEventListener("input", () => {
    play(false);
    redraw();
  });
  section.querySelector(".enlarge").addEventListener("click", (event) => {
    event.target.setAttribute("aria-pressed", views.classList.toggle("large"));
    redraw();
  });
  zoom?.addEventListener("input", redraw);
  upAxis.addEventListener("change", redraw);
  addEventListener("resize", redraw);
  draw();
}

for (const [name, scene] of Object.entries(payload.scenes)) animate(document.getElementById(name), scene);
