//! Looks for a variant on which one pair of queries disagrees.

use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;

use super::blueprint::Blueprint;
use super::draw::Dealer;
use super::oracle::{Oracle, Stage};
use super::plan::Plan;
use super::shrink::Shrinker;
use super::variant::Variant;
use super::{Case, Options, Skip, Verdict, scratch, script};
use crate::rule::Rule;
use crate::sql::fingerprint;

/// Variants on which the filters selected something, kept to be changed a little.
const KEPT: usize = 16;
const ROWS_KEPT: usize = 24;
/// The mean work that a variant may take. A pair that takes more is given fewer.
const TICKS_A_VARIANT: u64 = 50;

pub fn search(
    case: &Case,
    blueprint: &Blueprint,
    rule: Rule,
    options: &Options,
    stop: &AtomicBool,
) -> Result<Verdict, Skip> {
    let texts: Vec<&str> = case.golds.iter().map(|(sql, _)| &**sql).chain([&*case.sql]).collect();
    let plan = &Plan::new(blueprint, &texts)?;
    let stage = Stage::new(plan).map_err(|_| Skip::Fails)?;
    let mut oracle = Oracle::new(plan, &stage, case, rule)?;
    // A pair's variants depend on nothing else in the run.
    let seed = texts
        .iter()
        .fold(options.seed, |seed, sql| seed.rotate_left(7) ^ fingerprint(sql).0 as u64);
    let mut dealer = Dealer { plan, rng: Rng::with_seed(seed), allows_null: false };
    let most_rows = ROWS_KEPT + 3 * plan.counts.iter().max().unwrap_or(&0);
    let last_tick = scratch::ticks() + options.variants * TICKS_A_VARIANT;
    let mut live: Vec<Variant> = Vec::new();
    let mut was_live = false;
    for trial in 0..options.variants {
        if stop.load(Ordering::Relaxed) || scratch::ticks() > last_tick {
            break;
        }
        // A finding that needs no NULL is the more telling, so those are sought first.
        dealer.allows_null = trial * 4 >= options.variants;
        let mut variant = match dealer.rng.choice(&live) {
            Some(parent) if dealer.rng.f32() < 0.7 => dealer.changed(parent),
            _ => dealer.fresh(),
        };
        let Some(results) = oracle.examine(&mut variant) else { continue };
        if results.is_finding {
            let mut shrinker = Shrinker::new(&mut oracle, variant, &results);
            let (causes, mut variant) = (shrinker.causes(), shrinker.variant);
            let results = oracle.examine(&mut variant).filter(|results| results.is_finding);
            if let Some(finding) =
                results.and_then(|r| script::write(case, &oracle, &variant, &r, causes))
            {
                return Ok(Verdict::Differs(Box::new(finding)));
            }
        } else if results.is_live {
            was_live = true;
            if variant.size() <= most_rows {
                live.push(variant);
                (live.len() > KEPT).then(|| live.swap_remove(dealer.rng.usize(..KEPT)));
            }
        }
    }
    if was_live { Ok(Verdict::Agrees) } else { Err(Skip::NoRowSelected) }
}
