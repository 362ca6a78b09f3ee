// Photographs the dashboard under load, into the folder that is named on the command line.

import { join } from 'node:path';
import { Service, launchBrowser } from './service.js';

const browser = await launchBrowser();
const service = await Service.start(['--load', '120']);
try {
  const page = await browser.newPage();
  await page.goto(service.dashboard);
  // The charts span a minute.
  await page.waitForTimeout(62_000);
  await page.getByRole('status').filter({ hasText: 'Live' }).waitFor();
  for (const [size, width] of [['wide', 1360], ['phone', 390]]) {
    for (const colorScheme of ['light', 'dark']) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ colorScheme });
      const path = join(process.argv[2], `dashboard-${size}-${colorScheme}.png`);
      await page.screenshot({ path, fullPage: true });
    }
  }
} finally {
  await Promise.all([browser.close(), service.stop()]);
}
