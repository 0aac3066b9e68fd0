// The ranking across tasks, for the tasks and methods that the reader has selected.
// It mirrors rulbench.report.aggregate_ranking, and a test keeps the two equal.

export const computeMean = (values) => values.reduce((sum, x) => sum + x, 0) / values.length;

export function computeMedian(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/** Compute the rank of `value` among `values`, lowest first. Equal values share a rank. */
export const computeRank = (value, values) => 1 + values.filter((x) => x < value).length;

/**
 * Rank the methods that have a result on any task, best first.
 * Each of `tasks` has its `family`, its `baselineLoss`, and `losses`: a Map from method to loss.
 */
export function rankMethods(tasks, [minRatio, maxRatio]) {
  const methods = [...new Set(tasks.flatMap((task) => [...task.losses.keys()]))].sort();
  const families = [...Map.groupBy(tasks, (task) => task.family)];
  const getRatio = ({ losses, baselineLoss }, method) => {
    const loss = losses.get(method) ?? baselineLoss;
    if (loss === baselineLoss) return 1;
    return baselineLoss ? loss / baselineLoss : maxRatio;
  };
  const averageByFamily = (getValue) =>
    families.map(([, members]) => computeMean(members.map(getValue)));
  const toSkill = (logRatio) => Number((1 - Math.exp(logRatio)).toFixed(10));

  const entries = methods.map((method) => {
    const logRatios = averageByFamily((task) =>
      Math.log(Math.min(Math.max(getRatio(task, method), minRatio), maxRatio)),
    );
    const netWins = averageByFamily((task) =>
      methods.reduce((sum, m) => sum + Math.sign(getRatio(task, m) - getRatio(task, method)), 0),
    );
    const subsets = families.length > 1 ? families.map((_, i) => logRatios.toSpliced(i, 1)) : [];
    const winRate = 0.5 + computeMean(netWins) / (2 * (methods.length - 1));
    return {
      method,
      // With all the families, and then with each one left out.
      skills: [logRatios, ...subsets].map(computeMean).map(toSkill),
      familySkills: new Map(families.map(([family], i) => [family, toSkill(logRatios[i])])),
      winRate: Number(winRate.toPrecision(10)),
      missingCount: tasks.filter((task) => !task.losses.has(method)).length,
    };
  });
  const ranked = entries.map(({ skills, ...entry }) => {
    const ranks = skills.map((skill, i) => computeRank(-skill, entries.map((e) => -e.skills[i])));
    const rankRange = [Math.min(...ranks), Math.max(...ranks)];
    return { ...entry, skill: skills[0], rank: ranks[0], rankRange };
  });
  return ranked.sort((a, b) => a.rank - b.rank);
}
