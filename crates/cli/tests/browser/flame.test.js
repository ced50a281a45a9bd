import assert from "node:assert/strict";
import { pageTest, rows, text } from "./browser.js";

const frame = (page, name) => page.getByRole("treeitem", { name });
const focused = (page) => page.locator(".flame :focus").textContent();

/** Each box's depth, label and percentage of the width. */
const boxes = (page, selector = "div") =>
  page.locator(`.flame ${selector}`).evaluateAll((all) =>
    all.map((it) => `${it.ariaLevel} ${it.textContent} ${Math.round((100 * it.offsetWidth) / it.parentElement.offsetWidth)}`),
  );

pageTest("widths are GPU time, and no time is missing", "training.html", async (page) => {
  assert.deepEqual(await boxes(page), [
    "1 All 100",
    "2 <module>, train.py:9 85",
    "3 attention, net.py:20 60",
    "4 gemm<float> 60",
    "3 mlp, net.py:40 25",
    "4 add 15",
    "4 gemm<float> 10",
    "2 <module>, train.py:10 10",
    "3 [copy] 10",
    "2 (no stack) 5",
    "3 a;b\\nc 5",
  ]);
  await frame(page, "mlp,").hover();
  assert.match(await text(page, "#call"), /^250 µs \(25.0%\) in 20 commands\smlp \(\/src\/net.py:40\)$/);
  await page.getByLabel("Library frames").check();
  assert.deepEqual(await boxes(page, ".library"), ["3 Module.call, torch/module.py:70 85"]);
  assert.deepEqual((await rows(page, "Waits"))[0].slice(0, 4), ["train.py:10 in <module>", "cuCtxSynchronize", "synchronize", "10"]);
  assert.match(await text(page, "#overview"), /Recording was paused for 200 µs/);
});

pageTest("a click zooms, and a reload keeps the zoom", "training.html", async (page) => {
  await frame(page, "mlp,").click();
  const zoomed = ["1 All 100", "2 <module>, train.py:9 100", "3 mlp, net.py:40 100", "4 add 60", "4 gemm<float> 40"];
  assert.deepEqual(await boxes(page), zoomed);
  await page.reload();
  assert.deepEqual(await boxes(page), zoomed);
  await page.getByRole("button", { name: "Reset zoom" }).click();
  assert.equal((await boxes(page)).length, 11);
});

pageTest("a search counts nested matches once", "training.html", async (page) => {
  const search = page.getByRole("searchbox", { name: "Search stacks" });
  await search.pressSequentially("/src/");
  assert.equal(await text(page, "#matches"), "950 µs found (95.0%)");
  await search.fill("GEMM");
  assert.equal(await text(page, "#matches"), "700 µs found (70.0%)");
  assert.deepEqual(await boxes(page, ".found"), ["4 gemm<float> 60", "4 gemm<float> 10"]);
});

pageTest("the graph and the table of kernels lead to each other", "training.html", async (page) => {
  assert.equal(await text(page, "#caller"), "85.7% from net.py:20 in attention");
  await frame(page, /^add/).click();
  assert.equal(await text(page, "#kernel h3"), "add");
  assert.deepEqual(await boxes(page, ".marked"), ["4 add 15"]);
  await page.locator("#kernels").getByRole("row", { name: "gemm" }).click();
  await page.getByRole("button", { name: "Show its stacks" }).click();
  assert.deepEqual(await boxes(page, ".kernel"), ["4 gemm<float> 86", "4 gemm<float> 14"]);
  assert.equal(await focused(page), "All of gemm<float>");
  await page.goBack();
  assert.equal((await boxes(page)).length, 11);
});

pageTest("the keyboard is enough", "training.html", async (page) => {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await page.getByRole("button", { name: "Reset zoom" }).focus();
  await press("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter");
  assert.deepEqual([await focused(page), (await boxes(page)).length], ["mlp, net.py:40", 5]);
  await press("ArrowLeft", "ArrowDown");
  assert.deepEqual([await focused(page), (await boxes(page)).length], ["gemm<float>", 4]);
  await press("Escape", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowDown", "Enter");
  assert.equal(await text(page, "#kernel h3"), "add");
});

async function hasContrast(page) {
  await page.getByLabel("Library frames").check();
  const pairs = await page.locator(".flame div").evaluateAll((all) =>
    all.map((it) => it.ownerDocument.defaultView.getComputedStyle(it)).map((it) => [it.color, it.backgroundColor]),
  );
  const luminance = (colour) =>
    [0.2126, 0.7152, 0.0722].reduce((sum, weight, at) => sum + weight * (colour.match(/\d+/g)[at] / 255) ** 2.2, 0.05);
  for (const [a, b] of pairs.map((pair) => pair.map(luminance))) assert.ok(Math.max(a / b, b / a) > 4.5, `${a} on ${b}`);
}
for (const colorScheme of ["light", "dark"]) pageTest(`it can be read when ${colorScheme}`, "training.html", hasContrast, { colorScheme });

pageTest("stacks beyond the limit keep their time, and names stay text", "many.html", async (page) => {
  assert.match(await text(page, "#call"), /^40.0 ms \(100.0%\) in 20,000 commands/);
  assert.equal(await frame(page, "(cheaper stacks), 5.00 ms, 12.5%").count(), 4);
  assert.match(await text(page, "#stacks"), /<\/script><img.*a.py:1[^]*cheapest stacks are merged/);
  assert.equal(await page.locator("img, main script").count(), 0);
});
