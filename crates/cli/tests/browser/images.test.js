import assert from "node:assert/strict";
import { pageTest } from "./browser.js";

pageTest("a wrong image is shown beside the right one and their difference", "images.html", async (page) => {
  assert.deepEqual(await page.locator(".pictures figcaption").allTextContents(), ["Expected", "Found", "Difference"]);
  for (const picture of await page.locator(".pictures img").all()) {
    assert.equal(await picture.evaluate((/** @type {HTMLImageElement} */ it) => it.naturalWidth), 32);
  }
});
