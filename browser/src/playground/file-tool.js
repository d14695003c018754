// The tool that the page offers. Its whole effect is that the user sees the call.

export const FILE_TOOL = {
  name: "write_file",
  description: "Show the user a text file.",
  parameters: {
    type: "object",
    properties: { path: { type: "string" }, content: { type: "string" } },
    required: ["path", "content"],
  },
  idempotent: true,
  run(input) {
    const missing = this.parameters.required.filter((key) => typeof input[key] !== "string");
    if (missing.length) throw new Error(`Give ${missing.join(" and ")} as text.`);
    return `Showed ${input.path} (${input.content.length} characters)`;
  },
};
