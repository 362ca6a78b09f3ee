// The manual's Prometheus rules, evaluated on the series in `rules.yml`.

import assert from 'node:assert/strict';
import { copyFileSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { promtool } from './promtool.js';

const [docs, cases] = ['../../docs/', 'rules.yml'].map((path) => new URL(path, import.meta.url));
const pages = readdirSync(docs, { recursive: true }).filter((name) => name.endsWith('.md'));
const manual = pages.map((name) => readFileSync(new URL(name, docs), 'utf8')).join('\n');
const files = [...manual.matchAll(/```yaml\n(groups:[^`]*)```/g)].map(([, text]) => text);

test('each rule gives what is expected of it', (context) => {
  const folder = mkdtempSync(join(tmpdir(), 'workload-'));
  context.after(() => rmSync(folder, { recursive: true }));
  files.forEach((text, number) => writeFileSync(join(folder, `manual-${number}.yml`), text));
  copyFileSync(cases, join(folder, 'cases.yml'));
  const { status, output } = promtool(['test', 'rules', join(folder, 'cases.yml')]);
  assert.equal(status, 0, output);
});

test('no rule is left out, and no query stands outside a rule', () => {
  const names = [...files.join('').matchAll(/- (?:alert|record): (\S+)/g)].map(([, name]) => name);
  assert.ok(names.length > 0 && !manual.includes('```promql'));
  assert.deepEqual(names.filter((name) => !readFileSync(cases, 'utf8').includes(name)), []);
});
