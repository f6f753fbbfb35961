// node --import loopback.js: keeps a server that names only a port off every other address.

import { Server } from "node:http";

const listen = Server.prototype.listen;

Object.assign(Server.prototype, {
  /**
   * @this {Server}
   * @param {string | number} port
   * @param {() => void} ready
   * @returns {Server}
   */
  listen(port, ready) {
    return listen.call(this, { port: Number(port), host: "127.0.0.1" }, ready);
  },
});
