// The one kind of error that a page gets.

export class GatewayError extends Error {
  static {
    this.prototype.name = "GatewayError";
  }

  constructor({ type = "error", message, ...fields }, options) {
    super(message, options);
    Object.assign(this, fields);
  }
}

export function connectionError(message, cause) {
  return new GatewayError({ code: "connection", message, retryable: true }, { cause });
}

/** For a `catch` of the browser's own errors, which say no more than "Failed to fetch". */
export function failAs(message) {
  return (error) => {
    throw error instanceof GatewayError ? error : connectionError(message, error);
  };
}

export function messageOf(error) {
  return String(error?.message ?? error);
}
