// Preloaded into server-everything, which on its own listens on every interface and can't report a free port.

import { Server } from "node:net";

const { listen } = Server.prototype;

Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.error(`http://127.0.0.1:${this.address().port}/mcp`));
};
