//! Decides whether a variant shows that two queries differ. When in doubt, it does not.

use fastrand::Rng;
use rusqlite::Connection;

use super::domain::Cell;
use super::plan::Plan;
use super::scratch::{self, Loader, compile, run};
use super::tree::Tree;
use super::variant::Variant;
use super::{Case, Skip, rewrite};
use crate::digest::Digest;
use crate::rule::{self, Comparison, Pair, Rule, Side};
use crate::sqlite::{Statement, quoted};
use crate::value::Row;

const SHUFFLES: usize = 24;
/// With more results than this, the shuffles may have missed the one that the queries share,
/// unless one of them never returns a row.
const MOST_RESULTS: usize = 2;

/// The variant as the schema stores it, and a copy whose rows can be put in any order.
pub struct Stage {
    keyed: Connection,
    heap: Connection,
}

impl Stage {
    pub fn new(plan: &Plan<'_>) -> rusqlite::Result<Self> {
        let heaps: Vec<_> = (plan.tables.iter().map(|planned| planned.table))
            .map(|table| {
                let columns = table.columns.iter().map(|column| {
                    let (name, collation) = (quoted(&column.name), quoted(&column.collation));
                    format!(
                        "{name} {} COLLATE {collation}",
                        quoted(&column.declared_type).replace("\"\"", "")
                    )
                });
                format!(
                    "CREATE TABLE {} ({})",
                    quoted(&table.name),
                    columns.collect::<Vec<_>>().join(",")
                )
            })
            .collect();
        // An automatic index would put the rows back in the order of their values.
        let heaps = heaps.iter().map(String::as_str).chain(["PRAGMA automatic_index = OFF"]);
        Ok(Self {
            keyed: scratch::connect(scratch::definitions(plan))?,
            heap: scratch::connect(heaps.chain(plan.views.iter().copied()))?,
        })
    }
}

/// One query, with the forms of it that show a tie.
struct Contestant<'s> {
    sql: String,
    statement: Statement<'s>,
    shuffled: Option<Statement<'s>>,
    unlimited: Option<Statement<'s>>,
    limit_ties: Option<Statement<'s>>,
    window_ties: Option<Statement<'s>>,
}

impl<'s> Contestant<'s> {
    fn new(stage: &'s Stage, sql: &str) -> Result<Self, Skip> {
        Tree::parse(sql).filter(Tree::is_query).ok_or(Skip::Unparsed)?;
        let needed = |form: Option<String>| {
            form.map(|sql| compile(&stage.keyed, &sql).ok_or(Skip::Unparsed)).transpose()
        };
        Ok(Self {
            sql: sql.into(),
            statement: compile(&stage.keyed, sql).ok_or(Skip::Fails)?,
            shuffled: compile(&stage.heap, sql),
            unlimited: needed(rewrite::without_limits(sql))?,
            // A compound query takes no further sort key, so any cut of it may be through a tie.
            limit_ties: needed(rewrite::with_limit_ties(sql)).unwrap_or(None),
            window_ties: needed(rewrite::with_window_ties(sql))?,
        })
    }

    fn may_hang_on_a_tie(&mut self, result: &[Row]) -> bool {
        let meets_tie = |statement: &mut Statement<'_>| {
            scratch::take_tied();
            run(statement).is_none() || scratch::take_tied()
        };
        let cuts = |unlimited| run(unlimited).is_none_or(|all| bag(&all) != bag(result));
        self.window_ties.as_mut().is_some_and(meets_tie)
            || (self.unlimited.as_mut().is_some_and(cuts)
                && self.limit_ties.as_mut().is_none_or(meets_tie))
    }
}

pub fn bag(rows: &[Row]) -> Option<Digest> {
    Side::in_memory(rows).ok().map(|side| side.summary().digests.bag)
}

/// A gold and the prediction, in one of their forms.
struct Contest<'s> {
    gold: Contestant<'s>,
    pred: Contestant<'s>,
    judge: Comparer<'s>,
}

/// The snapshot's rule, blind to the order of rows and to float noise.
#[derive(Clone, Copy)]
struct Comparer<'s> {
    rule: Rule,
    condition_cols: &'s [usize],
}

impl Comparer<'_> {
    fn differ(self, gold: &[Row], pred: &[Row]) -> bool {
        self.mismatch(gold, pred) && {
            let [gold, pred] = rule::without_noise([gold, pred]);
            self.mismatch(&gold, &pred)
        }
    }

    fn mismatch(self, gold: &[Row], pred: &[Row]) -> bool {
        let (Ok(gold), Ok(pred)) = (Side::in_memory(gold), Side::in_memory(pred)) else {
            return false;
        };
        let rule = match self.rule {
            Rule::Ordered => Rule::Bag,
            graded if graded.is_graded() => Rule::Bird,
            other => other,
        };
        let pair = Pair { condition_cols: self.condition_cols, ..Pair::alone(gold, pred, None) };
        matches!(rule.compare(&pair), Ok(Comparison::Mismatch { .. }))
    }
}

/// What the first gold and the prediction return on a variant.
pub struct Results {
    pub gold: Vec<Row>,
    pub pred: Vec<Row>,
    /// A row got past the filters: a result is not what it would be on empty tables.
    pub is_live: bool,
    pub is_finding: bool,
}

pub struct Oracle<'s> {
    pub plan: &'s Plan<'s>,
    stage: &'s Stage,
    loader: Loader<'s>,
    heap_loader: Loader<'s>,
    /// The queries differ only if they do in every one of these.
    contests: Vec<Contest<'s>>,
    on_empty: [Option<Digest>; 2],
}

impl<'s> Oracle<'s> {
    pub fn new(
        plan: &'s Plan<'s>,
        stage: &'s Stage,
        case: &'s Case,
        rule: Rule,
    ) -> Result<Self, Skip> {
        let (mut contests, mut first_fault) = (Vec::new(), None);
        for (gold, condition_cols) in &case.golds {
            // A difference that the rule's own changes to the SQL make, or unmake, does not count.
            let mut forms = vec![[gold.clone(), case.sql.clone()]];
            forms.push([rule.prepare(gold, true).into(), rule.prepare(&case.sql, false).into()]);
            forms.dedup();
            let steady = |sql: &String| rewrite::steadied(sql).unwrap_or_else(|| sql.clone());
            let steadied: Vec<_> = forms.iter().map(|pair| pair.each_ref().map(steady)).collect();
            let plain = forms.len();
            forms.extend(
                steadied.into_iter().filter(|pair| !forms.contains(pair)).collect::<Vec<_>>(),
            );
            let before = contests.len();
            for (at, [gold, pred]) in forms.iter().enumerate() {
                match Contestant::new(stage, gold)
                    .and_then(|gold| Ok((gold, Contestant::new(stage, pred)?)))
                {
                    Ok(_) if at >= plain && contests.len() == before => {}
                    Ok((gold, pred)) => contests.push(Contest {
                        gold,
                        pred,
                        judge: Comparer { rule, condition_cols },
                    }),
                    Err(fault) => first_fault = first_fault.or(Some(fault)),
                }
            }
            if contests.len() == before {
                return Err(first_fault.unwrap_or(Skip::Fails));
            }
        }
        let keyed =
            plan.tables.iter().map(|table| (scratch::insert_into(table), table.slots.len()));
        let heaps = (plan.tables.iter().map(|planned| planned.table))
            .map(|table| (format!("INTO {}", quoted(&table.name)), table.columns.len()));
        let Contest { gold, pred, .. } = &mut contests[0];
        Ok(Self {
            plan,
            stage,
            loader: Loader::new(&stage.keyed, keyed).map_err(|_| Skip::Fails)?,
            heap_loader: Loader::new(&stage.heap, heaps).map_err(|_| Skip::Fails)?,
            on_empty: [gold, pred].map(|query| bag(&run(&mut query.statement)?)),
            contests,
        })
    }

    /// The first gold and the prediction, as they are run.
    pub fn texts(&self) -> [&str; 2] {
        [&self.contests[0].gold.sql, &self.contests[0].pred.sql]
    }

    /// `None` if a query fails on it, or it lacks rows that it must have.
    /// Rows that break a constraint are taken out of the variant.
    pub fn examine(&mut self, variant: &mut Variant) -> Option<Results> {
        self.loader.load(self.plan, variant)?;
        (!variant.lacks_rows(self.plan)).then_some(())?;
        let first = &mut self.contests[0];
        let (gold, pred) = (run(&mut first.gold.statement)?, run(&mut first.pred.statement)?);
        let is_live = [bag(&gold), bag(&pred)] != self.on_empty;
        // Where nothing is selected, no row and a row of NULL are two ways of saying so.
        let says_something = is_live || gold.iter().chain(&pred).flatten().any(|v| !v.is_null());
        let is_finding =
            says_something && first.judge.differ(&gold, &pred) && self.confirm().is_some();
        Some(Results { gold, pred, is_live, is_finding })
    }

    fn confirm(&mut self) -> Option<()> {
        let mut seen = Vec::new();
        for Contest { gold, pred, judge } in &mut self.contests {
            let results = [run(&mut gold.statement)?, run(&mut pred.statement)?];
            (judge.differ(&results[0], &results[1])
                && !gold.may_hang_on_a_tie(&results[0])
                && !pred.may_hang_on_a_tie(&results[1]))
            .then_some(())?;
            seen.push(results.map(|rows| vec![rows]));
        }
        self.keys_hold().then_some(())?;
        self.differ_in_any_order(seen)
    }

    /// SQL leaves open which row a bare column or a scalar subquery takes. So the queries differ
    /// only if no result of one, under any order of the rows, is a result of the other.
    fn differ_in_any_order(&mut self, mut seen: Vec<[Vec<Vec<Row>>; 2]>) -> Option<()> {
        let (mut stored, mut rng) = (self.stored_rows().ok()?, Rng::with_seed(0));
        for _ in 0..SHUFFLES {
            stored.tables.iter_mut().for_each(|rows| rng.shuffle(rows));
            self.heap_loader.fill(&mut stored)?;
            for (Contest { gold, pred, judge }, seen) in self.contests.iter_mut().zip(&mut seen) {
                for (side, query) in [gold, pred].into_iter().enumerate() {
                    let rows = run(query.shuffled.as_mut()?)?;
                    if seen[side].iter().all(|known| bag(known) != bag(&rows)) {
                        seen[side].push(rows);
                        let [golds, preds] = &*seen;
                        let are_apart =
                            golds.iter().all(|g| preds.iter().all(|p| judge.differ(g, p)));
                        let is_empty = |results: &Vec<Vec<Row>>| results.iter().all(Vec::is_empty);
                        let are_few = seen.iter().all(|own| own.len() <= MOST_RESULTS);
                        (are_apart && (are_few || seen.iter().any(is_empty))).then_some(())?;
                    }
                }
            }
        }
        Some(())
    }

    /// Every column, with the values that the engine has made of ours.
    fn stored_rows(&self) -> rusqlite::Result<Variant> {
        let tables = self.plan.tables.iter().map(|planned| {
            let sql = format!("SELECT * FROM {}", quoted(&planned.table.name));
            let width = planned.table.columns.len();
            let mut all = self.stage.keyed.prepare_cached(&sql)?;
            all.query_map([], |row| (0..width).map(|at| row.get::<_, Cell>(at)).collect())?
                .collect()
        });
        Ok(Variant { tables: tables.collect::<Result<_, _>>()? })
    }

    /// Asks the engine, since a column's affinity may have changed a key on its way in.
    fn keys_hold(&self) -> bool {
        self.plan.links.iter().all(|link| {
            let [child, parent] = [link.child, link.parent].map(|at| &self.plan.tables[at]);
            let (mut set, mut equal) = (Vec::new(), Vec::new());
            for (&own, &theirs) in link.columns.iter().zip(&link.references) {
                let own = quoted(&child.slots[own].column.name);
                equal.push(format!("p.{} = +c.{own}", quoted(&parent.slots[theirs].column.name)));
                set.push(format!("c.{own} NOT NULL"));
            }
            let sql = format!(
                "SELECT 1 FROM {} c WHERE {} AND NOT EXISTS (SELECT 1 FROM {} p WHERE {})",
                quoted(&child.table.name),
                set.join(" AND "),
                quoted(&parent.table.name),
                equal.join(" AND "),
            );
            self.stage.keyed.prepare_cached(&sql).and_then(|mut orphans| orphans.exists([]))
                == Ok(false)
        })
    }
}
