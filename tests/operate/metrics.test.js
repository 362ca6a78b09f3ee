// /metrics after a flood: promtool accepts it, and it agrees with the clients.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { assertValid, promtool } from './promtool.js';
import { Service } from './service.js';

/** The workloads that each kind of request goes through, in order. */
const JOURNEYS = {
  logins: ['find_user', 'check_password'],
  orders: ['latest_orders'],
  reports: ['revenue'],
  quotes: ['quote'],
};

let service, scrape;

before(async () => {
  service = await Service.start(['--load', '8']);
  await service.says(/The load has ended/);
  scrape = await service.get('/metrics');
});

after(() => service?.stop());

function sum(name, ...labels) {
  const series = scrape.split('\n').filter((line) => line.startsWith(`${name}{`));
  const chosen = series.filter((line) => labels.every((label) => line.includes(label)));
  assert.notEqual(chosen.length, 0, `there is no ${name} with ${labels}`);
  return chosen.reduce((total, line) => total + Number(line.split(' ').at(-1)), 0);
}

test('promtool accepts the scrape, without a lint', () => {
  assertValid(scrape);
  assert.notEqual(promtool(['check', 'metrics'], `${scrape}\nworkload_broken{ 1\n`).status, 0);
});

for (const [traffic, workloads] of Object.entries(JOURNEYS)) {
  test(`the counts of ${traffic} equal what the load generator saw`, (context) => {
    const row = service.output.match(`\n${traffic} +(\\d+) +(\\d+) +(\\d+) +(\\d+)`);
    const [served, refused, timedOut, failed] = row.slice(1).map(Number);
    context.diagnostic(`${served} served, ${refused} refused`);
    assert.deepEqual([timedOut, failed], [0, 0]);
    assert.ok(served > 0 && (refused > 0 || traffic !== 'logins'));

    const counts = workloads.map((name) => {
      const label = `workload="${name}"`;
      const ended = sum('workload_outcomes_total', label);
      const completed = sum('workload_outcomes_total', label, 'outcome="completed"');
      assert.equal(sum('workload_submitted_total', label), ended);
      assert.equal(sum('workload_run_seconds_count', label), completed);
      return { completed, refused: ended - completed };
    });
    assert.equal(counts.at(-1).completed, served);
    assert.equal(counts.reduce((total, it) => total + it.refused, 0), refused);
  });
}

test('the adaptive layer’s route is named, with what the load generator saw, and has a load', () => {
  const [served, refused] = service.output.match(/\nproducts +(\d+) +(\d+)/).slice(1).map(Number);
  const route = 'route="GET /products/{id}"';
  assert.ok(refused > 0);
  assert.deepEqual([sum('workload_route_requests_total', route), sum('workload_route_refusals_total', route)], [served + refused, refused]);
  assert.ok(sum('workload_pipeline_load', 'pipeline="Adaptive"') >= 0);
});

test('the refusals are in the log, but do not flood it', () => {
  const events = service.output.match(/workload::refusal: .*pipeline="Passwords"/g).length;
  const refused = Number(service.output.match(/\nlogins +\d+ +(\d+)/)[1]);
  assert.ok(events < refused / 2, `${events} events for ${refused} refusals`);
});
