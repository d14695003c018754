// Artifacts are what an answer has besides its text and calls: sources, citations and files.

export function noArtifacts() {
  return { sources: [], citations: [], files: [] };
}

/**
 * A loop's artifacts after one more round that added `turns`.
 *
 * A result's `text` is that of its last turn, so its citations are too. An agent's ending counts
 * offsets through the text of all its turns, joined.
 */
export function addArtifacts(earlier, { sources = [], citations = [], files = [] }, turns) {
  const answers = turns.filter(({ role }) => role === "assistant");
  const offset = textLength(answers.slice(0, -1));
  const ofLastTurn = citations
    .filter(({ start }) => start >= offset)
    .map((citation) => shifted(citation, -offset));
  return {
    sources: uniqueById([...earlier.sources, ...sources]),
    citations: answers.length > 0 ? ofLastTurn : earlier.citations,
    files: [...earlier.files, ...files],
  };
}

/** A citation with its span moved by `offset`. */
export function shifted({ start, end, ...citation }, offset) {
  return { ...citation, start: start + offset, end: end + offset };
}

/** The length of the assistant's text in these turns. */
export function textLength(turns) {
  const answers = turns.filter(({ role }) => role === "assistant");
  return answers.reduce((sum, { content }) => sum + content.length, 0);
}

/** Drops repeats. A web page has the same id in every turn that finds it. */
function uniqueById(sources) {
  return [...new Map(sources.map((source) => [source.id, source])).values()];
}
