// What the dashboard says is safe to act on: in a roll-out, in a search, and of tenants, carriers and a fleet.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Rig } from './page.js';
import { assertValid } from './promtool.js';
import { during, eventually } from './service.js';

const rig = new Rig();
const get = (path, tenant = 'guest') => rig.service.get(path, { 'x-tenant': tenant });
const expectHeadline = (text) => rig.headline.filter({ hasText: text }).waitFor();
const filterBy = (text) => rig.page.getByLabel('Filter by name').fill(text);
const TIGHT = '[pipeline.Partners]\nmax_concurrent = 1\nmax_queue_depth = 0\n';
const floodQuotes = (look) => during(8, () => get('/shipping/1').then(() => sleep(20)), look);

test('an observed overload is a warning, then a dated record, and the note goes once it is enforced', async () => {
  await rig.start(`${TIGHT}observe = true`);
  await floodQuotes(async () => {
    await rig.open();
    await expectHeadline('1 of 3 pipelines unprotected');
    assert.match(await rig.card('Partners').innerText(), /Under observe[^]*would have been refused/);
    await filterBy('guest');
    assert.match(await rig.card('Partners').locator('.why').innerText(), /Only observed/);
    await filterBy('');
  });
  await expectHeadline('No pipeline is overloaded');
  assert.match(await rig.section('Recent overloads').innerText(), /Partners\s+\d\d:\d\d:\d\d for .* ago\s+Only observed: \d+ would/);
  rig.reload(TIGHT);
  await rig.card('Partners').getByText('Under observe').waitFor({ state: 'detached' });
});

test('long waits under observe are a warning, though no limit would refuse them', async () => {
  await rig.start('[pipeline.Partners]\nobserve = true\nmax_latency = "none"\nmax_queue_depth = 1000\n[workload.quote]\nmax_concurrent = 1');
  const calls = Promise.all(Array.from({ length: 55 }, () => get('/shipping/1')));
  await rig.open();
  await expectHeadline('unprotected');
  assert.match(await rig.page.locator('.verdict').innerText(), /Partners\s+Only observed: work waited for up to/);
  await calls;
});

test('the advice stays selected and in place under traffic, and its button copies every setting and no comment', async () => {
  await rig.start(`${TIGHT}# The password is hunter2.`);
  await rig.open();
  const advice = rig.section('Advice');
  await advice.locator('pre').scrollIntoViewIfNeeded();
  await advice.locator('pre').selectText();
  const look = async () => [await rig.page.evaluate(() => String(getSelection())), Math.round((await advice.boundingBox()).y)];
  const [text, top] = await look();
  await floodQuotes(async () => {
    await rig.section('Tenants').waitFor();
    for (let reading = 0; reading < 6; reading++) {
      await rig.readings(1);
      const [selected, y] = await look();
      assert.ok(selected === text && Math.abs(y - top) <= 2, `it has moved from ${top} to ${y}, with ${selected}`);
    }
  });
  await rig.page.context().grantPermissions(['clipboard-read']);
  await advice.getByRole('button', { name: 'Copy' }).click();
  await advice.getByRole('button', { name: 'Copied' }).waitFor();
  assert.match(await rig.page.evaluate(() => navigator.clipboard.readText()), /^# Proposed[^]*max_queue_depth = 0\s*$/);
  const json = await rig.service.get('/admin/workload/data.json');
  assert.ok(json.includes('max_queue_depth = 0') && !json.includes('hunter2'));
  rig.reload(`${TIGHT}timeout = "77s"`);
  await advice.getByText('timeout = "77s"').waitFor();
});

test('the filter finds what serves a path, and an empty result names the filter', async () => {
  await rig.start(TIGHT);
  await get('/products/1');
  await floodQuotes(async () => {
    await rig.open();
    await expectHeadline('overloaded');
    for (const [path, expected] of [['/products/8', 'Adaptive'], ['POST /login', 'Passwords'], ['/shipping/500', 'Partners']]) {
      await filterBy(path);
      assert.deepEqual(await rig.page.locator('.pipeline h3').allInnerTexts(), [expected]);
    }
    await rig.section('Recent overloads').getByText('queue full').waitFor();
    assert.match(await rig.section('Routes').innerText(), /GET \/shipping/);
    for (const path of ['/shippings/500', 'POST /shipping/500']) {
      await filterBy(path);
      const empties = await rig.page.locator('.empty').allInnerTexts();
      assert.ok(empties.length >= 4 && empties.every((it) => it.includes(path)), String(empties));
    }
  });
});

test('the filter breaks ties between routes as the router does', async () => {
  await rig.start(`
    [pipeline.Database]
    routes = ["GET /a", "/b/c"]
    [pipeline.Passwords]
    routes = ["/a", "=/b/c", "POST /a/b"]`);
  await rig.open();
  const cases = { 'HEAD /a': 'Database', 'PUT /a': 'Passwords', '/b/c': 'Passwords', '/b/c/d': 'Database', '/a/b': 'Database,Passwords' };
  for (const [path, expected] of Object.entries(cases)) {
    await filterBy(`${path}?query`);
    assert.equal(String((await rig.page.locator('.pipeline h3').allInnerTexts()).sort()), expected, path);
  }
});

test('its first reading tells stuck work from slow work, blames no small tenant, and loses no warning', async () => {
  await rig.start('');
  const reading = JSON.parse(await rig.service.get('/admin/workload/data.json'));
  const { now } = reading.process;
  const named = (name) => reading.pipelines.find((it) => it.name === name);
  for (const [name, ago] of [['Database', 30], ['Partners', 2]]) {
    Object.assign(named(name), { last_end: now - ago, longest_waiting: [{ name, tenant: null, elapsed: 20 }] }).stats.queued = 1;
  }
  const tenants = [{ name: 'small', calls: 0, slot_time: 0, refused: 1 }];
  named('Passwords').overloads =
    [{ began: now - 20, ended: now - 10, ongoing: false, refusals: [['queue_full', 900]], tenants, partitions: [], limit_changes: [] }];
  const warnings = Array.from({ length: 30 }, (_, number) => `number ${number}`);
  reading.advice = { warnings, file: warnings.map((it) => `# Warning: ${it}`).join('\n') };
  await rig.page.route(/data\.json/, (route) => route.fulfill({ json: reading }));
  await rig.open();
  const states = await Promise.all(['Database', 'Partners'].map((it) => rig.card(it).locator('.state').innerText()));
  assert.deepEqual(states, ['Stuck', 'Queueing']);
  assert.doesNotMatch(await rig.section('Recent overloads').innerText(), /small/);
  assert.equal((await rig.section('Advice').innerText()).match(/number \d+/g).length, 30);
});

test('a refused file is a notice at the top until a reload succeeds, even with the same values', async () => {
  await rig.start(TIGHT);
  await rig.open();
  rig.reload(`${TIGHT}oops`);
  const first = rig.page.locator('main > :first-child');
  await first.getByText(/file was refused/).waitFor();
  assert.match(await first.innerText(), /service\.toml:4/);
  rig.reload(TIGHT);
  await rig.page.locator('.notice').waitFor({ state: 'detached' });
  assert.match(await rig.section('Changes of configuration').innerText(), /good again[^]*refused/);
});

test('a tenant that does all of a pipeline’s work is listed beside many others, and names can be told apart', async () => {
  await rig.start('');
  await Promise.all(Array.from({ length: 9 }, (_, number) => get('/shipping/1', `customer-with-a-long-name-${number}`)));
  await get('/orders', 'large');
  await rig.open();
  assert.match(await rig.section('Tenants').innerText(), /large\s+Database[^]*There are more tenants/);

  await rig.page.setViewportSize({ width: 360, height: 740 });
  const cells = rig.section('Tenants').locator('td:first-child', { hasText: 'customer' });
  const pictures = await Promise.all([0, 1].map(async (row) => (await cells.nth(row).locator('.name').first().screenshot()).toString('hex')));
  assert.notEqual(...pictures);
  const tail = await cells.first().locator('.name > :last-child').first().boundingBox();
  const cell = await cells.first().boundingBox();
  assert.ok(tail.x + tail.width <= cell.x + cell.width);
  assert.match(await cells.first().innerText(), /name-\d\s+Partners/);
});

test('a pause, recent work, an old change, a setting and an empty tenant are what they are', async () => {
  const configuration = '[pipeline.Database]\nmax_latency = "1250ms"\n';
  await rig.start(configuration);
  rig.reload(`${configuration}[pipeline.Partners]\nmax_concurrent = 0`);
  await rig.service.says(/was reloaded/);
  await rig.page.clock.setFixedTime(Date.now() + 3 * 86_400_000);
  await during(1, () => get('/orders', '').then(() => sleep(200)), async () => {
    await eventually('an order', async () => (await rig.pipeline('Database')).stats.completed > 0);
    await rig.open();
    assert.equal(await rig.card('Database').locator('.state').innerText(), 'Healthy');
  });
  assert.equal(await rig.card('Partners').locator('.state').innerText(), 'Paused');
  assert.equal(await rig.headline.innerText(), '1 of 3 pipelines paused');
  assert.match(await rig.card('Database').innerText(), /max_latency\s1250\sms/);
  assert.match(await rig.section('Changes of configuration').innerText(), /\d+ \w+ \d{4}, \d\d:\d\d:\d\d reload/);
  assert.match(await rig.section('Tenants').innerText(), /\(empty\)\s+Database/);
});

test('it shows retries, partitions and an open breaker', async () => {
  await rig.start('');
  await get('/parcels/flaky');
  await during(2, () => get('/parcels/down').then(() => sleep(10)), async () => {
    await rig.open();
    await rig.card('Partners').getByText('1 open breaker').waitFor();
    assert.match(await rig.card('Partners').locator('tr', { hasText: 'track' }).innerText(), /2 partitions.*\d+ retried \d+ over the retry budget/);
    assert.match(await rig.section('Partitions').innerText(), /down\s+Partners/);
  });
});

test('SIGTERM lets the requests in flight end', async () => {
  await rig.start('[workload.quote]\nmax_concurrent = 1\n[pipeline.Partners]\nmax_latency = "none"');
  const answers = Promise.all(Array.from({ length: 8 }, () => get('/shipping/500')));
  await eventually('all to arrive', async () => (await rig.pipeline('Partners')).stats.submitted === 8);
  assert.equal(await rig.service.stop('SIGTERM'), 0);
  assert.deepEqual(await answers, Array(8).fill('500'));
});

test('a fleet has its line, its metrics are valid, and a lost store is the headline', async () => {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address();
  await once(listener.close(), 'close');
  const store = spawn(process.env.STORE, ['--bind', '127.0.0.1', '--port', port, '--save', ''], { stdio: 'ignore' });
  try {
    await rig.start(`[fleet]\nurl = "redis://127.0.0.1:${port}"\n[pipeline.Partners]\nfleet = true\nrate = "100/s"`);
    await during(1, () => get('/shipping/1'), async () => {
      await rig.open();
      await rig.card('Partners').getByText(/Fleet of Partners · 1 replica · slots: \d+ here, \d+ of 64 in all.*store connected/).waitFor();
      const scrape = await get('/metrics');
      assert.match(scrape, /^workload_fleet_held\{/m);
      assertValid(scrape);
      store.kill('SIGKILL');
      await expectHeadline('The fleet’s store does not answer');
      await rig.card('Partners').locator('.note.bad', { hasText: 'store lost' }).waitFor();
    });
  } finally {
    store.kill('SIGKILL');
  }
});
