// The one kind of error that a page gets.

/** A failure of the gateway, of the network or of the page's own code. See client.d.ts. */
export class GatewayError extends Error {
  static {
    this.prototype.name = "GatewayError";
  }

  constructor({ type = "error", message, ...fields }, options) {
    super(message, options);
    Object.assign(this, fields);
  }
}

/** An error that trying again would not cure. */
export function finalError(code, message) {
  return new GatewayError({ code, message, retryable: false });
}

export function connectionError(message, cause) {
  return new GatewayError({ code: "connection", message, retryable: true }, { cause });
}

/** Makes a `catch` handler for the browser's own errors, which say only "Failed to fetch". */
export function failAs(message) {
  return (error) => {
    throw error instanceof GatewayError ? error : connectionError(message, error);
  };
}

export function messageOf(error) {
  return String(error?.message ?? error);
}

/** Describes anything that was thrown as an `error` event. The page's own errors are `client`. */
export function errorEvent(error) {
  const fields = error instanceof GatewayError ? error : { code: "client", retryable: false };
  return { type: "error", ...fields, message: messageOf(error) };
}
