//! The line that says whether two scores can be compared.

use crate::digest::Digest;
use crate::rule::{Rule, TOLERANCE};
use crate::snapshot::{Header, Question};

/// What a run's questions say of its gold. Their order does not count.
#[derive(Debug, Default, Clone, Copy)]
pub struct Gold {
    digest: Digest,
    pub informed: bool,
}

impl Gold {
    pub fn of(question: &Question<'_>) -> Self {
        let db_id = question.db_id.as_deref().unwrap_or_default();
        let place = Digest::of_parts(&[question.id.as_bytes(), db_id.as_bytes()]);
        Self { digest: place.then(question.gold_digest()), informed: question.gold_informed }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { digest: self.digest.plus(other.digest), informed: self.informed || other.informed }
    }
}

/// For example `rule:bird.1|engine:sqlite-3.55.0|timeout:30|data:1a2b3c4d|gold:5e6f7a8b`.
pub fn signature(rule: Rule, header: Option<&Header>, gold: Gold) -> String {
    let short = |digest: Digest| format!("{:08x}", digest.0 >> 96);
    let mut parts = vec![format!("rule:{}.{}", rule.name(), rule.version())];
    let is_tolerant = matches!(rule, Rule::Strict | Rule::Lenient);
    parts.extend(is_tolerant.then(|| format!("tolerance:{TOLERANCE:e}")));
    if let Some(header) = header {
        let alone = header.engines.is_empty().then_some(&header.engine);
        let engines = header.engines.iter().chain(alone);
        let engines: Vec<_> = engines.map(|own| format!("{}-{}", own.name, own.version)).collect();
        parts.push(format!("engine:{}", engines.join("+")));
        let timeout = header.limits.get("timeout").and_then(serde_json::Number::as_f64);
        parts.extend(timeout.map(|seconds| format!("timeout:{seconds}")));
        parts.extend(header.timezone.as_ref().map(|zone| format!("timezone:{zone}")));
        let moment = header.clock.as_ref().and_then(|clock| clock.as_of.as_ref());
        parts.extend(moment.map(|moment| format!("as-of:{moment}")));
        parts.extend(header.extract.then(|| "extract:yes".into()));
        let extractor = header.extractor.as_ref();
        parts.extend(extractor.map(|used| format!("extractor:{}.{}", used.name, used.version)));
        let contents: Vec<_> = header.databases.values().map(|db| db.sha256.as_bytes()).collect();
        parts.push(format!("data:{}", short(Digest::of_parts(&contents))));
    } else {
        parts.push("engine:elsewhere".into());
    }
    parts.push(format!("gold:{}", short(gold.digest)));
    parts.extend(gold.informed.then(|| "gold-informed".into()));
    parts.join("|")
}
