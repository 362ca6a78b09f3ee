// The dashboard in a real browser, through one incident: overload, a reload, recovery, shutdown.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { PATIENCE, Service, during, eventually, launchBrowser } from './service.js';

const MARKUP = `<img/src=x/onerror=alert(1)></script><b>"&amp;${'W'.repeat(60)}`;
const folder = mkdtempSync(join(tmpdir(), 'workload-'));
const file = join(folder, 'service.toml');

function configure(maxConcurrent) {
  const text = JSON.stringify(MARKUP);
  writeFileSync(file, `
    [pipeline.Passwords]
    max_concurrent = ${maxConcurrent}
    max_queue_depth = 2
    [add_pipeline.${text}]
    description = ${text}
    keys = [${text}]
  `);
}

let service, browser, page;
const [problems, requests] = [[], []];

const card = (name) => page.locator('.pipeline', { has: page.locator('h3', { hasText: name }) });

before(async () => {
  configure(1);
  browser = await launchBrowser();
  service = await Service.start([], { WORKLOAD_CONFIG: file });
  page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE);
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (line) => line.type() === 'error' && problems.push(line.text()));
  page.on('request', (request) => requests.push(request.url()));
});

after(async () => {
  await Promise.all([browser?.close(), service?.stop()]);
  rmSync(folder, { recursive: true });
});

test('it shows lanes, pipelines, workloads and routes, with or without a final slash', async () => {
  for (const address of [`${service.dashboard}/`, service.dashboard]) {
    await page.goto(address);
    await page.getByText('No pipeline is overloaded').waitFor();
    assert.equal(await page.locator('.lane').count(), 4);
    assert.equal(await page.locator('.pipeline.idle').count(), 4);
    assert.match(await card('Database').innerText(), /latest_orders/);
    const route = await page.locator('tr', { hasText: 'POST /login' }).innerText();
    assert.match(route, /Passwords\s+check_password/);
  }
});

test('an overloaded pipeline comes first and says why, and later recovers', async () => {
  const body = JSON.stringify({ user: 'demo', password: 'demo' });
  const options = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
  const login = async () => {
    const response = await fetch(`${service.origin}/login`, options);
    await response.text();
    await new Promise((resume) => setTimeout(resume, response.ok ? 0 : 50));
  };
  await during(12, login, async () => {
    await card('Passwords').locator('.why', { hasText: 'queue full' }).waitFor();
    assert.equal(await page.locator('.pipeline h3').first().innerText(), 'Passwords');
    assert.match(await page.locator('.summary').innerText(), /pipelines overloaded\s+Passwords/);
    assert.match(await page.title(), /overloaded/);
    const top = () => card('Passwords').locator('.refused .line').evaluate((it) => it.getBBox().y);
    await eventually('the chart of refusals to rise', async () => (await top()) > 0 && (await top()) < 50);
  });
  await page.getByText('No pipeline is overloaded').waitFor();
});

test('names and tenants stay text', async () => {
  const quote = () => service.get('/shipping/1', { 'x-tenant': MARKUP });
  const running = page.locator('section', { hasText: 'Longest running' });
  await during(4, quote, () => running.getByText(MARKUP, { exact: true }).first().waitFor());
  assert.equal(await card(MARKUP).locator('h3').innerText(), MARKUP);
  assert.equal(await page.locator('code', { hasText: MARKUP }).count(), 1);
  assert.equal(await page.locator('main :is(img, script)').count(), 0);
});

test('it fits a phone, in light and dark', async () => {
  await page.setViewportSize({ width: 360, height: 740 });
  const backgrounds = new Set();
  for (const colorScheme of ['light', 'dark']) {
    await page.emulateMedia({ colorScheme });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);
});

test('the filter finds a pipeline by one of its workloads', async () => {
  await page.getByLabel('Filter by name').fill('REVENUE');
  assert.deepEqual(await page.locator('.pipeline h3').allInnerTexts(), ['Database']);
  await page.getByLabel('Filter by name').fill('');
});

test('a bad file changes nothing, and a good one shows once the page is resumed', async () => {
  const reload = (limit, answer) => {
    configure(limit);
    service.process.kill('SIGHUP');
    return service.says(answer);
  };
  const limit = async () => (await card('Passwords').locator('.load b').innerText()).split(' / ')[1];
  await reload('"many"', /the old configuration stays/);
  assert.match(await service.get('/metrics'), /pipeline_limit\{.*"Passwords"\} 1\n/);

  await page.getByRole('button', { name: 'Pause' }).click();
  await reload(3, /the configuration was reloaded/);
  await page.waitForTimeout(1500);
  assert.equal(await limit(), '1');
  await page.getByRole('button', { name: 'Resume' }).click();
  await eventually('the new limit', async () => (await limit()) === '3');
});

test('it had no errors, and asked for nothing outside its prefix', () => {
  assert.deepEqual(problems, []);
  assert.deepEqual(requests.filter((url) => !url.startsWith(service.dashboard)), []);
});

test('Ctrl-C stops the service cleanly, and the page says that it is gone', async () => {
  assert.equal(await service.stop(), 0);
  assert.match(service.output, /all accepted work has ended/);
  await page.getByRole('status').filter({ hasText: 'No answer' }).waitFor();
});
