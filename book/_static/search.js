// Sphinx's search page, answered from the passages that book/_ext/passages.py lists.
(() => {
  // A query that is one of these terms also finds the others in its row.
  const SYNONYMS = [
    ["missing values", "missing data", "NaN", "imputation"],
    ["categorical", "categorical features", "categories", "one-hot"],
    ["kNN", "k-NN", "nearest neighbour"],
    ["PSD", "positive semi-definite", "positive semidefinite"],
    ["dimensionality reduction", "dimension reduction", "reduces dimension", "n_components"],
    ["feature scaling", "standardise", "z-score"],
    ["hyperparameter", "hyper-parameter", "tuning", "grid search"],
    ["class imbalance", "imbalanced", "unbalanced", "rare class"],
    ["re-identification", "reidentification", "re-id", "reid"],
    ["regularisation", "penalty", "shrinkage"],
    ["gradient descent", "optimiser", "L-BFGS"],
    ["siamese", "contrastive"],
    ["out of memory", "memory limit", "MMLBOOK_MAX_GB"],
  ];
  const MOST_RESULTS = 40;
  const stemmer = new Stemmer();
  const american = (word) => word.replace(/our/, "or").replace(/is(e|ing|ation)/, "iz$1");
  const stem = (word) => stemmer.stemWord(american(word.toLowerCase()));
  const IGNORED = [...stopwords, "how", "what", "do", "does", "i", "can", "my", "your"];
  const stems = (text) =>
    splitQuery(text).filter((word) => !IGNORED.includes(word.toLowerCase())).map(stem);
  const phrase = (words) => ` ${words.join(" ")} `;

  // First comes the passage that introduces a term, then a section named for it, then mentions.
  function score([, title, text, kind, introduced], terms) {
    if (kind === "name" || !terms.length) return 0;
    const inTitle = stems(title), inText = stems(text);
    if (!terms.every((term) => inTitle.includes(term) || inText.includes(term))) return 0;
    const says = (words) => phrase(words).includes(phrase(terms));
    const is = (words) => phrase(words) === phrase(terms);
    const mentions = Math.min(inText.filter((word) => terms.includes(word)).length / terms.length, 3);
    if (kind === "reference") return 1 + 4 * says(inTitle) + 2 * says(inText) + mentions / 3;
    const heading = stems(title.split(" › ").pop()), isChapter = kind === "chapter";
    if (introduced.map(stems).some(is)) return isChapter ? 50 + says(heading) : 30;
    if (is(heading)) return 40;
    if (says(heading)) return 25 + 5 * (phrase(heading).startsWith(phrase(terms))) + isChapter;
    return 3 + isChapter + 8 * introduced.map(stems).some(says) + 6 * says(inTitle)
      + 5 * says(inText) + mentions + 8 * heading.includes(terms[0]);
  }

  // A class, function or method answers to its name alone. One that is no plain word leads.
  function scoreName([, title, , kind], query) {
    const name = query.trim().replace(/\(.*/, "").replace(/\s+/g, "_").toLowerCase();
    if (kind !== "name" || !`.mmlbook.${title.toLowerCase()}`.endsWith(`.${name}`)) return 0;
    return /[_.]/.test(query) ? 60 : 24;
  }

  function show([address, title, text], terms) {
    const item = Search.output.appendChild(document.createElement("li"));
    const link = item.appendChild(document.createElement("a"));
    link.href = document.documentElement.dataset.content_root + address;
    link.textContent = title;
    const pieces = text.split(/([\p{L}\p{N}_]+)/u);
    const isTerm = (piece) => terms.includes(stem(piece));
    const start = Math.max(0, pieces.findIndex(isTerm) - 30), end = start + 90;
    const excerpt = item.appendChild(document.createElement("p"));
    excerpt.className = "context";
    excerpt.append(start ? "…" : "");
    for (const textContent of pieces.slice(start, end)) {
      const mark = Object.assign(document.createElement("mark"), { textContent });
      excerpt.append(isTerm(textContent) ? mark : textContent);
    }
    excerpt.append(end < pieces.length ? "…" : "");
  }

  Search.query = (query) => {
    const asked = stems(query);
    const row = SYNONYMS.find((terms) => terms.some((t) => phrase(stems(t)) === phrase(asked)));
    const others = (row ?? []).map(stems);
    const best = new Map(); // One passage for each section, and one class for an inherited method.
    for (const passage of PASSAGES) {
      const [, title, text, kind] = passage, key = kind === "name" ? text : title;
      const synonyms = others.map((terms) => 0.8 * score(passage, terms));
      const points = Math.max(scoreName(passage, query), score(passage, asked), ...synonyms);
      if (points > (best.get(key)?.points ?? 0)) best.set(key, { passage, points });
    }
    const found = [...best.values()].sort((a, b) => b.points - a.points);
    found.slice(0, MOST_RESULTS).forEach(({ passage }) => show(passage, [asked, ...others].flat()));
    Search.stopPulse();
    document.getElementById("search-progress")?.replaceChildren();
    Search.title.textContent = "Search results";
    Search.status.textContent = found.length > MOST_RESULTS
      ? `The best ${MOST_RESULTS} of ${found.length} sections that match.`
      : `Sections that match: ${found.length}.`;
  };
})();
