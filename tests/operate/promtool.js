// Prometheus's own checks.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';

/** @param {string[]} args @param {string} [input] */
export function promtool(args, input) {
  const { error, status, stdout, stderr } = spawnSync(process.env.PROMTOOL, args, { input, encoding: 'utf8' });
  assert.ifError(error);
  return { status, output: stdout + stderr };
}

/** It has no error and no lint. @param {string} scrape */
export function assertValid(scrape) {
  assert.deepEqual(promtool(['check', 'metrics'], scrape), { status: 0, output: '' });
}
