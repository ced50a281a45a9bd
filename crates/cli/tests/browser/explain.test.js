import assert from "node:assert/strict";
import { test } from "node:test";
import { rateOf } from "../../../report/page/findings.js";
import { pageTest, painted, text } from "./browser.js";

pageTest("an explanation leads from a finding to its hot line", "explain.html", async (page) => {
  const finding = page.locator("#findings li", { hasText: /k\.comp:7: uncoalesced/ });
  await finding.getByRole("button").click();
  const line = page.locator("#source tr:focus");
  const [number, share, source] = await line.locator("td").allTextContents();
  assert.deepEqual([number, source.trim()], ["7", "b[i] = 2.0 * a[i % 2048u * 32u + i / 2048u];"]);
  assert.ok(parseFloat(share) > 0, share);
  assert.equal(await line.evaluate((it) => it.style.getPropertyValue("--heat")), "1");

  // Each invocation multiplies once, loads 4 bytes and stores 4.
  await painted(page);
  assert.match(await text(page, "#roofline .legend"), / at 0\.125 FLOP\/byte$/);
  assert.equal(await page.locator("#roofline .roof").count(), 1);
  assert.equal(await page.locator("#roofline .point").count(), 1);

  assert.ok((await text(page, "#source")).includes("// </script><img src=x onerror=alert(1)>"));
  assert.equal(await page.locator("img").count(), 0);
});

test("only arithmetic on floats is given in flops", () => {
  const rates = ["memory", "f16", "integer_dot", "transcendental"].map((resource) => rateOf({ resource }, 2e9));
  assert.deepEqual(rates, ["2.00 GB/s", "2.00 GFLOP/s", "2.00 GOP/s", "2.00 GOP/s"]);
});
