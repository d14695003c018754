// Builds src/ into gateway/web/static, which is committed so that installing needs no Node.
// With --check it writes nothing, and fails if a committed file is out of date.

import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";

const OUTPUT = "../gateway/web/static";
const PAGES = ["playground", "console"];

const common = {
  bundle: true,
  format: "esm",
  charset: "utf8",
  outdir: OUTPUT,
  write: false,
  metafile: true,
  loader: { ".html": "copy", ".d.ts": "copy" },
};

// People copy these into their own projects and step through them, so they stay readable.
const libraries = await build({
  ...common,
  banner: { js: "// Built from browser/src in the gateway's repository. Make changes there." },
  entryPoints: [
    { in: "src/client/index.js", out: "client" },
    { in: "src/client/client.d.ts", out: "client.d" },
    { in: "src/client/follow.js", out: "follow" },
    { in: "src/client/follow.d.ts", out: "follow.d" },
  ],
});

const pages = await build({
  ...common,
  minify: true,
  legalComments: "none", // LICENSES.txt has them in full.
  entryPoints: PAGES.flatMap((page) =>
    ["index.html", "index.js", "style.css"].map((file) => ({
      in: `src/${page}/${file}`,
      out: page,
    })),
  ),
});

/** The licences of the packages that a build has bundled. */
function licences({ metafile }) {
  const folders = Object.keys(metafile.inputs).flatMap(
    (path) => path.match(/^node_modules\/[^/]+/) ?? [],
  );
  const sections = [...new Set(folders)].sort().map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    return `==== ${basename(folder)} ====\n\n${readFileSync(join(folder, file), "utf8").trim()}\n`;
  });
  return ["The gateway's pages bundle these packages.\n", ...sections].join("\n");
}

const files = [
  ...libraries.outputFiles,
  ...pages.outputFiles,
  { path: join(OUTPUT, "LICENSES.txt"), text: licences(pages) },
];
for (const { path, text } of files) {
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (!existsSync(path) || readFileSync(path, "utf8") !== text) {
    console.error(`${basename(path)} is out of date; run \`make browser\`.`);
    process.exitCode = 1;
  }
}
