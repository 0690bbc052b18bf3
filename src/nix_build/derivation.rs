//! Reads a `.drv` file. Every version of Nix writes those alike, which it does not do with their JSON.

use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

/// Terms nest no deeper in a derivation.
const MOST_DEPTH: usize = 4;

#[derive(Debug)]
pub struct Derivation {
    pub path: String,
    /// By name. One whose path depends on its contents has none yet.
    pub outputs: BTreeMap<String, String>,
    has_fixed_output: bool,
    /// Each with the outputs that are wanted of it.
    pub derivations: Vec<(String, Vec<String>)>,
    pub sources: Vec<String>,
    system: String,
    pub builder: OsString,
    pub arguments: Vec<OsString>,
    pub environment: BTreeMap<OsString, OsString>,
}

/// Lists and tuples are both lists.
enum Term {
    Text(OsString),
    List(Vec<Term>),
}

impl Term {
    fn read(rest: &mut &[u8], depth: usize) -> Option<Self> {
        let end = match rest.split_off_first()? {
            b'"' => return Self::read_text(rest),
            b'[' if depth < MOST_DEPTH => b']',
            b'(' if depth < MOST_DEPTH => b')',
            _ => return None,
        };
        let mut items = Vec::new();
        while *rest.first()? != end {
            (items.is_empty() || rest.split_off_first() == Some(&b',')).then_some(())?;
            items.push(Self::read(rest, depth + 1)?);
        }
        rest.split_off_first();
        Some(Self::List(items))
    }

    fn read_text(rest: &mut &[u8]) -> Option<Self> {
        let mut text = Vec::new();
        loop {
            text.push(match *rest.split_off_first()? {
                b'"' => return Some(Self::Text(OsString::from_vec(text))),
                b'\\' => match *rest.split_off_first()? {
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    other => other,
                },
                other => other,
            });
        }
    }

    fn bytes(&self) -> Option<OsString> {
        if let Self::Text(text) = self { Some(text.clone()) } else { None }
    }

    fn text(&self) -> Option<String> {
        self.bytes()?.into_string().ok()
    }

    fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    fn each<T, All: FromIterator<T>>(&self, read: impl Fn(&Self) -> Option<T>) -> Option<All> {
        self.items().iter().map(read).collect()
    }
}

impl Derivation {
    pub fn parse(path: &str, text: &[u8]) -> Result<Self> {
        ensure!(
            !text.starts_with(b"DrvWithVersion"),
            "{path} has dynamic derivations among its inputs, which only Nix can build"
        );
        let read = || {
            let whole = Term::read(&mut text.strip_prefix(b"Derive")?, 0)?;
            let [outputs, derivations, sources, system, builder, arguments, environment] = whole.items() else {
                return None;
            };
            let pair = |term: &Term| Some((term.items().first()?.bytes()?, term.items().get(1)?.bytes()?));
            Some(Self {
                path: path.into(),
                outputs: outputs.each(|it| Some((it.items().first()?.text()?, it.items().get(1)?.text()?)))?,
                has_fixed_output: outputs
                    .items()
                    .iter()
                    .any(|it| it.items().get(3).and_then(Term::text).is_some_and(|hash| !hash.is_empty())),
                derivations: derivations
                    .each(|it| Some((it.items().first()?.text()?, it.items().get(1)?.each(Term::text)?)))?,
                sources: sources.each(Term::text)?,
                system: system.text()?,
                builder: builder.bytes()?,
                arguments: arguments.each(Term::bytes)?,
                environment: environment.each(pair)?,
            })
        };
        read().with_context(|| format!("{path} is no derivation"))
    }

    /// Its path without the store, the hash and `.drv`.
    pub fn name(&self) -> &str {
        let file = self.path.rsplit('/').next().unwrap_or_default();
        file.split_once('-').map_or(file, |(_, name)| name).trim_end_matches(".drv")
    }

    pub fn store_folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// Its attributes, if they are structured.
    pub(super) fn structured(&self) -> Result<Option<serde_json::Map<String, serde_json::Value>>> {
        let text = self.environment.get(OsStr::new("__json"));
        text.map(|text| serde_json::from_slice(text.as_encoded_bytes()))
            .transpose()
            .context("its structured attributes are no JSON")
    }

    /// Refuses what cannot be built in a guest, and says why.
    pub fn ensure_buildable(&self) -> Result<()> {
        let structured = self.structured()?;
        let value = |name: &str| match &structured {
            Some(attributes) => attributes
                .get(name)
                .map(ToString::to_string)
                .filter(|it| !["false", "null", "{}", "[]"].contains(&&**it)),
            None => {
                self.environment.get(OsStr::new(name)).filter(|it| !it.is_empty()).map(|it| it.to_string_lossy().into())
            }
        };
        let features = value("requiredSystemFeatures").unwrap_or_default();
        let mut features = features.split(|c: char| c.is_whitespace() || "[],\"".contains(c));
        let why = match features.find(|feature| !["", "benchmark", "big-parallel"].contains(feature)) {
            _ if self.has_fixed_output => "it has a fixed output, and so may use the network".into(),
            _ if let Some(name) = ["__noChroot", "__impure"].into_iter().find(|name| value(name).is_some()) => {
                format!("it sets {name}, and so may use the network")
            }
            _ if self.builder.as_encoded_bytes().starts_with(b"builtin:") => {
                format!("its builder is Nix's own {}", self.builder.display())
            }
            _ if self.system != "x86_64-linux" => {
                format!("it is for the system {}, and a guest is x86_64-linux", self.system)
            }
            _ if self.outputs.values().any(String::is_empty) => "its outputs are content-addressed".into(),
            _ if value("exportReferencesGraph").is_some() => "it sets exportReferencesGraph".into(),
            Some(feature) => format!("it needs the system feature {feature}"),
            None => return Ok(()),
        };
        bail!("{} cannot be built in a guest: {why}", self.name())
    }
}
