// A reverse proxy on loopback, whose behaviour a test changes.

import { once } from 'node:events';
import { createServer, request } from 'node:http';

/** @typedef {import('node:http').RequestListener} Handler */

/** Passes requests to these origins in turn. @param {string[]} origins @returns {Handler} */
export function forwardTo(...origins) {
  let turn = 0;
  return (incoming, outgoing) => {
    const upstream = request(origins[turn++ % origins.length] + incoming.url, (response) => {
      response.pipe(outgoing.writeHead(response.statusCode, response.headers));
    });
    upstream.on('error', () => outgoing.writeHead(502).end()).end();
  };
}

export class Proxy {
  /** @type {Handler} */
  handler;
  origin = '';
  #server = createServer((incoming, outgoing) => this.handler(incoming, outgoing));

  static async start() {
    const proxy = new Proxy();
    await once(proxy.#server.listen(0, '127.0.0.1'), 'listening');
    proxy.origin = `http://127.0.0.1:${proxy.#server.address().port}`;
    return proxy;
  }

  stop() {
    this.#server.close().closeAllConnections();
  }
}
