// The `service` example as a child process, and a browser to look at it with.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { chromium } from 'playwright-core';

/** How long to wait for what must happen before calling it a hang. */
export const PATIENCE = 120_000;

export async function eventually(what, look) {
  for (const began = Date.now(); Date.now() - began < PATIENCE; await sleep(50)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

export class Service {
  output = '';

  static async start(args, env = {}) {
    const service = new Service();
    // At the usual low priority, one password check can take half a minute on a busy machine.
    const options = { env: { ...process.env, WORKLOAD_LANE_CPU_INTENSE_NICE: '0', ...env } };
    service.process = spawn(process.env.SERVICE, ['--port', '0', ...args], options);
    service.ended = once(service.process, 'close');
    for (const stream of [service.process.stdout, service.process.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => (service.output += text));
    }
    [, service.dashboard] = await service.says(/Dashboard: (\S+)\n/);
    service.origin = new URL(service.dashboard).origin;
    return service;
  }

  says(pattern) {
    return eventually(pattern, () => {
      const found = this.output.match(pattern);
      if (!found && this.process.exitCode !== null) throw new Error(`it ended:\n${this.output}`);
      return found;
    });
  }

  async get(path, headers = {}) {
    return (await fetch(this.origin + path, { headers })).text();
  }

  /** Presses Ctrl-C unless told otherwise, and gives the exit code. */
  async stop(signal = 'SIGINT') {
    this.process.kill(signal);
    return (await this.ended)[0];
  }
}

export function launchBrowser() {
  const offline = ['quic', 'background-networking', 'component-update', 'sync', 'gpu'];
  const args = offline.map((it) => `--disable-${it}`);
  return chromium.launch({ executablePath: process.env.CHROMIUM, args, timeout: PATIENCE });
}

/** Repeats a request in several clients at once, until `look` has found what it waits for. */
export async function during(clients, request, look) {
  let isOver = false;
  const repeat = async () => { while (!isOver) await request(); };
  const looking = look().finally(() => (isOver = true));
  await Promise.all([looking, ...Array.from({ length: clients }, repeat)]);
}
