// The dashboard shows nothing false: not after a flood, a gap or a restart, nor behind a proxy.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, afterEach, before, beforeEach, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Proxy, forwardTo } from './proxy.js';
import { PATIENCE, Service, during, eventually, launchBrowser } from './service.js';

const folder = mkdtempSync(join(tmpdir(), 'workload-'));
const file = join(folder, 'service.toml');
const LONG_NAME = `tenant-${'w'.repeat(120)}`;
const TIGHT = `
  [pipeline.Database]
  max_per_tenant = 1
  max_queue_depth = 1
  max_latency = "none"
  [pipeline.Partners]
  max_concurrent = 1
  max_queue_depth = 2
  [pipeline.Passwords]
  max_concurrent = 8
  [lane.CpuIntense]
  max_running = 3
`;

let browser, proxy, service, page, problems;

const start = () => Service.start([], { WORKLOAD_CONFIG: file });
const open = () => page.goto(`${proxy.origin}/admin/workload`);
const card = (name) => page.locator('.pipeline', { has: page.locator('h3', { hasText: name }) });
const section = (title) => page.locator('section', { has: page.locator('h2', { hasText: title }) });
const headline = () => page.locator('.verdict strong');
const expectHeadline = (text) => headline().filter({ hasText: text }).waitFor();
const data = async (of = service) => JSON.parse(await of.get('/admin/workload/data.json'));
const pipeline = async (name) => (await data()).pipelines.find((it) => it.name === name);

/** Overloads `Partners` until `look` has ended. */
function flood(look, tenant = 'noisy', target = service) {
  const quote = () => target.get('/shipping/1', { 'x-tenant': tenant }).then(() => sleep(20));
  return during(8, quote, async () => {
    await eventually('a refusal', async () => (await data(target)).pipelines.some((it) => it.overloads[0]?.ongoing));
    await look();
  });
}

const calm = () => eventually('calm', async () => !(await pipeline('Partners')).overloads[0].ongoing);

/** The summary's text after each of the next few readings. */
async function nextSummaries(count) {
  const texts = [];
  while (texts.length < count) {
    await (await page.waitForResponse(/data\.json/)).finished();
    await page.evaluate(() => new Promise(requestAnimationFrame));
    texts.push(await page.locator('.summary').innerText());
  }
  return texts;
}

before(async () => ([browser, proxy] = await Promise.all([launchBrowser(), Proxy.start()])));

beforeEach(async () => {
  writeFileSync(file, TIGHT);
  [service, page, problems] = [await start(), await browser.newPage(), []];
  proxy.handler = forwardTo(service.origin);
  page.setDefaultTimeout(PATIENCE);
  page.on('pageerror', (error) => problems.push(error.message));
});

afterEach(async () => {
  await Promise.all([page.close(), service.stop()]);
  assert.deepEqual(problems, []);
});

after(async () => {
  await browser?.close();
  proxy?.stop();
  rmSync(folder, { recursive: true });
});

test('loaded after a flood, it says what was refused, when and why', async () => {
  await flood(async () => {});
  await calm();
  await open();
  await expectHeadline('No pipeline is overloaded');
  assert.match(await page.locator('.verdict').innerText(), /Partners\s+last refused work \d+\ss ago: queue full \(\d+\)/);
  assert.match(await section('Recent overloads').innerText(), /Partners\s+\d\d:\d\d:\d\d for .*ended .* ago\s+queue full[^]*noisy/);
});

test('opened in mid-flood, its first word is the truth, and waiting work is listed', () => flood(async () => {
  await open();
  assert.match(await headline().innerText(), /1 of 3 pipelines overloaded/);
  assert.match(await page.locator('.verdict').innerText(), /Refusing: queue full/);
  await section('Longest waiting').getByText('noisy').first().waitFor();
  await card('Partners').getByText('Work waits because the pipeline is at its limit').waitFor();
}));

test('a tenant that floods with quick queries is named at every refresh, with its limit', async () => {
  await during(12, () => service.get('/orders', { 'x-tenant': 'bakery' }), async () => {
    await eventually('a refusal', async () => (await pipeline('Database')).stats.rejected > 0);
    await open();
    for (let refresh = 0; refresh < 4; refresh++) {
      assert.match(await section('Tenants').locator('tbody tr').first().innerText(), /bakery\s+Database\s+[\d,]+\s+.+\s+[1-9][\d,]*$/);
      await nextSummaries(1);
    }
    assert.match(await card('Database').innerText(), /max_per_tenant = 1/);
  });
  await during(2, () => service.get('/reports/revenue', { 'x-tenant': 'wholesale' }), () =>
    card('Database').getByText(/Work waits because the (tenant|workload) is at its limit/).waitFor());
});

for (const [name, interrupt, resume] of [
  ['a pause', () => page.getByRole('button', { name: 'Pause' }).click(), () => page.getByRole('button', { name: 'Resume' }).click()],
  ['going offline', () => page.context().setOffline(true), () => page.context().setOffline(false)],
]) {
  test(`after ${name} it shows the present state, and a gap`, async () => {
    await flood(async () => {
      await open();
      await nextSummaries(2);
      await interrupt();
      await expectHeadline(/since \d\d:\d\d:\d\d, .* ago/);
    });
    await calm();
    await resume();
    await page.getByRole('status').filter({ hasText: 'Live' }).waitFor();
    assert.equal(await headline().innerText(), 'No pipeline is overloaded');
    const line = await card('Partners').locator('.load .line').getAttribute('d');
    assert.equal(line.match(/M/g).length, 2);
  });
}

test('a restart under traffic is a fresh start', async () => {
  await flood(async () => {
    await open();
    await nextSummaries(2);
  });
  const old = service;
  service = await start();
  await old.stop();
  proxy.handler = forwardTo(service.origin);
  await page.getByText(`Process ${service.process.pid} `).waitFor();
  await during(1, () => service.get('/orders'), async () => {
    for (const text of await nextSummaries(2)) assert.match(text, /No pipeline is overloaded[^]*Refused\s+(0\/s|–)$/);
  });
  assert.doesNotMatch(await page.locator('.process').innerText(), /processes answer/);
});

test('a paused lane with waiting work is a warning, and the change is listed', async () => {
  const reload = (more) => {
    writeFileSync(file, TIGHT + more);
    service.process.kill('SIGHUP');
  };
  reload('[lane.WillBlock]\nmax_running = 0');
  await service.says(/was reloaded/);
  const stuck = service.get('/orders');
  await open();
  await expectHeadline(/1 of 3 pipelines (stuck|overloaded)/);
  assert.equal(await page.locator('.summary.healthy').count(), 0);
  reload('oops');
  await section('Changes of configuration').getByText('refused').waitFor();
  assert.match(await section('Changes of configuration').innerText(), /lane "WillBlock": max_running from \d+ to 0/);
  reload('');
  await stuck;
});

test('the filter finds what belongs to a route, a lane or a tenant', () => flood(async () => {
  await open();
  await headline().waitFor();
  for (const [text, expected] of [['/login', 'Passwords'], ['willblock', 'Database'], ['noisy', 'Partners']]) {
    await page.getByLabel('Filter by name').fill(text);
    assert.deepEqual(await page.locator('.pipeline h3').allInnerTexts(), [expected]);
    assert.match(await section('Routes').innerText(), new RegExp(expected));
  }
  await section('Longest running').getByText('noisy').first().waitFor();
}));

test('it names the lane where that gives fewer threads than there are slots, and gives advice', async () => {
  const body = JSON.stringify({ user: 'demo', password: 'demo' });
  await fetch(`${service.origin}/login`, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
  await open();
  assert.equal(await card('Passwords').locator('.load b').innerText(), '0 / 3');
  assert.match(await card('Passwords').innerText(), /Its lane gives it 3 threads, below its 8 slots/);
  assert.match(await section('Advice').innerText(), /"Database" has no max_latency[^]*seen too little/);
});

test('no samples are a dash, and a long name fits 320 px without breaking other words', async () => {
  await open();
  await headline().waitFor();
  assert.doesNotMatch(await card('Database').locator('.charts, table').allInnerTexts().then(String), /0\sms/);
  await page.setViewportSize({ width: 320, height: 700 });
  await flood(async () => {
    await section('Longest running').getByText(LONG_NAME).first().waitFor();
    const faults = await page.evaluate(() => {
      const all = (selector) => [...document.querySelectorAll(selector)];
      const spills = all('figure, figcaption, .heading, .queue, .panel, .summary, dl > div').filter((it) => it.scrollWidth > it.clientWidth + 1);
      const broken = all('td .name').filter((it) => it.offsetHeight > 25);
      return [...spills, ...broken].map((it) => it.innerText).concat(document.documentElement.scrollWidth);
    });
    assert.deepEqual(faults, [320]);
  }, LONG_NAME);
});

test('behind one address, two replicas are named and never mixed', async () => {
  const other = await start();
  try {
    await flood(async () => {});
    await calm();
    await open();
    await headline().waitFor();
    proxy.handler = forwardTo(other.origin, service.origin);
    await page.getByText('2 processes answer at this address').waitFor();
    for (const text of await nextSummaries(5)) {
      assert.match(text, new RegExp(`No pipeline is overloaded[^]*Process ${service.process.pid} [^]*Refused\\s+0/s$`));
    }
    await flood(() => expectHeadline('1 of 3 pipelines overloaded'), 'noisy', other);
    assert.match(await page.locator('.process').innerText(), new RegExp(`Process ${other.process.pid} `));
  } finally {
    await other.stop();
  }
});

test('when contact is lost it says since when, and a proxy’s sign-in is told apart', async () => {
  await open();
  const status = (text) => page.getByRole('status').filter({ hasText: text }).waitFor();
  for (const [code, headers, expected] of [
    [502, { 'content-type': 'text/html' }, 'No answer (status 502)'],
    [401, {}, 'Sign in again'],
    [200, { 'content-type': 'text/html' }, 'Sign in again'],
    [302, { location: '/sign-in' }, 'Sign in again'],
  ]) {
    await status('Live');
    proxy.handler = (_, outgoing) => outgoing.writeHead(code, headers).end('<h1>Welcome</h1>');
    await status(expected);
    assert.match(await headline().innerText(), /^No contact since \d\d:\d\d:\d\d, .* ago$/);
    proxy.handler = forwardTo(service.origin);
  }
});
