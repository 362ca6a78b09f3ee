// What the tests of the dashboard share: a fresh service and a fresh page for each.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, afterEach, before, beforeEach } from 'node:test';
import { PATIENCE, Service, launchBrowser } from './service.js';

export class Rig {
  /** @type {Service} */
  service;
  /** @type {import('playwright-core').Page} */
  page;
  #folder = mkdtempSync(join(tmpdir(), 'workload-'));
  #file = join(this.#folder, 'service.toml');

  constructor() {
    let browser, problems;
    before(async () => (browser = await launchBrowser()));
    beforeEach(async () => {
      [this.page, problems] = [await browser.newPage(), []];
      this.page.setDefaultTimeout(PATIENCE);
      this.page.on('pageerror', (error) => problems.push(error.message));
    });
    afterEach(async () => {
      await Promise.all([this.page.close(), this.service?.stop()]);
      assert.deepEqual(problems, []);
    });
    after(async () => {
      await browser?.close();
      rmSync(this.#folder, { recursive: true });
    });
  }

  /** @param {string} configuration */
  async start(configuration) {
    writeFileSync(this.#file, configuration);
    this.service = await Service.start([], { WORKLOAD_CONFIG: this.#file });
  }

  /** @param {string} configuration */
  reload(configuration) {
    writeFileSync(this.#file, configuration);
    this.service.process.kill('SIGHUP');
  }

  async open() {
    await this.page.goto(this.service.dashboard);
    await this.headline.waitFor();
  }

  get headline() {
    return this.page.locator('.verdict strong');
  }

  /** @param {string} name */
  card(name) {
    return this.page.locator('.pipeline', { has: this.page.locator('h3', { hasText: name }) });
  }

  /** @param {string} title */
  section(title) {
    return this.page.locator('section', { has: this.page.locator('h2', { hasText: title }) });
  }

  /** @param {string} name */
  async pipeline(name) {
    return JSON.parse(await this.service.get('/admin/workload/data.json')).pipelines.find((it) => it.name === name);
  }

  /** Waits until the page has shown so many more readings. */
  async readings(count) {
    for (let heard = 0; heard < count; heard++) {
      await (await this.page.waitForResponse(/data\.json/)).finished();
      await this.page.evaluate(() => new Promise(requestAnimationFrame));
    }
  }
}
