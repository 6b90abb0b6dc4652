//! Label selectors, written as for `kubectl -l`.
//!
//! They are matched here and not by the API server, so that they work on manifests too, and so
//! that `explain` can say which object a selector left out.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use kube::core::{Expression, SelectorExt};

use crate::invalid::Invalid;
use crate::text::values::deserialize_from_text;

pub type Labels = BTreeMap<String, String>;

/// A label selector, parsed from what `kubectl -l` takes. The default matches everything.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Selector(kube::core::Selector);

impl Selector {
    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.0.matches(labels)
    }
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || in_set && c != ')';
            c == ',' && !in_set
        });
        let expressions = terms.map(|term| {
            expression(term.trim()).ok_or_else(|| {
                invalid!(
                    "{term:?} is not a label selector; write key=value, key!=value, key, !key, \
                     key in (a,b) or key notin (a,b), joined by commas"
                )
            })
        });
        expressions.collect::<Result<_, _>>().map(Self)
    }
}

deserialize_from_text!(Selector);

fn expression(term: &str) -> Option<Expression> {
    if let Some((head, set)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let (name, operator) = head.trim().split_once(char::is_whitespace)?;
        let values = set.split(',').map(value).collect::<Option<BTreeSet<_>>>()?;
        return match operator.trim() {
            "in" => Some(Expression::In(key(name)?, values)),
            "notin" => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(if let Some((name, text)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, value(text)?)
    } else if let Some((name, text)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(key(name)?, value(text)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    let is_part = |part: &str| !part.is_empty() && is_word(part);
    text.splitn(2, '/').all(is_part).then(|| text.into())
}

fn value(text: &str) -> Option<String> {
    is_word(text.trim()).then(|| text.trim().into())
}

fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_matches_as_in_kubectl() {
        let labels = Labels::from([("a.io/env".into(), "dev".into()), ("x".into(), "".into())]);
        for (text, matches) in [
            ("", true),
            ("a.io/env=dev", true),
            ("a.io/env == prod", false),
            ("a.io/env!=dev", false),
            ("other!=dev", true),
            ("x=", true),
            ("x, !y", true),
            ("x,y", false),
            ("a.io/env in (prod, dev),x", true),
            ("x,a.io/env notin (prod,dev)", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), matches, "{text}");
        }
    }

    #[test]
    fn other_text_is_an_error() {
        for text in ["=a", "a,", "a b", "a in (b", "a within (b)", "a=b=c", "a/b/c", "a: b", "!"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
