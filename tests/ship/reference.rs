//! Generates `docs/commands.md` from the binary's help. `UPDATE_GENERATED=1` rewrites it.

use crate::support::generated::assert_current;
use crate::support::process::{firestellar, run};

const HEADER: &str = "\
# Command reference

<!-- Generated from --help by tests/ship/reference.rs: do not edit. -->

Flags may stand anywhere after the verb. Stdout carries data only, and logs go to stderr. The exit status is 0 for a
finished range or a requested stop, 2 for a usage error, and 1 for a failure or a shard that was stopped.
";

/// A row of a help section: a command, an argument or a flag.
#[derive(Clone, PartialEq)]
struct Entry {
    section: String,
    name: String,
    meaning: String,
}

/// What `--help` says about one command.
struct Help {
    path: String,
    prose: Vec<String>,
    usage: String,
    entries: Vec<Entry>,
}

impl Help {
    fn of(path: &str) -> Self {
        let text = run(firestellar(&format!("{path} --help")).env("COLUMNS", "100")).succeeded().stdout;
        let mut help = Self { path: path.into(), prose: Vec::new(), usage: String::new(), entries: Vec::new() };
        let mut section = "";
        for line in text.lines() {
            let (words, indent) = (line.trim(), line.len() - line.trim_start().len());
            if let Some(usage) = line.strip_prefix("Usage: ") {
                help.usage = usage.into();
            } else if indent == 0 && words.ends_with(':') && !help.usage.is_empty() {
                section = words.trim_end_matches(':');
            } else if indent == 0 || section.is_empty() {
                help.prose.push(line.into());
            } else if indent <= "  -h, ".len() && !words.is_empty() {
                let (name, meaning) = words.split_once("  ").unwrap_or((words, ""));
                help.entries.push(Entry { section: section.into(), name: name.into(), meaning: meaning.trim().into() });
            } else {
                let meaning = &mut help.entries.last_mut().unwrap().meaning;
                let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
                *meaning = format!("{meaning} {words}").trim().into();
            }
        }
        help.entries.retain(|entry| !["help", "-h, --help"].contains(&&*entry.name));
        help
    }

    fn children(&self, section: &str) -> impl Iterator<Item = Self> {
        let entries = self.entries.iter().filter(move |entry| entry.section == section);
        entries.map(|entry| Self::of(format!("{} {}", self.path, entry.name).trim()))
    }

    /// Without the flags that it inherits, which the page has already.
    fn render(&self, title: &str, usage: &str, inherited: &[Entry]) -> String {
        let prose = self.prose.join("\n");
        let paragraphs: Vec<_> = prose.split("\n\n").map(str::trim).filter(|text| !text.is_empty()).collect();
        let mut page = format!("\n{title}\n\n{}\n\n```text\n{usage}\n```\n", escaped(&paragraphs.join("\n\n")));
        let own = self.entries.iter().filter(|entry| entry.section != "Sources" && !inherited.contains(entry));
        for section in own.collect::<Vec<_>>().chunk_by(|one, next| one.section == next.section) {
            page += &format!("\n| {} | Meaning |\n|---|---|\n", section[0].section);
            for Entry { name, meaning, .. } in section {
                page += &format!("| `{}` | {} |\n", name.replace('|', "\\|"), escaped(meaning).replace('|', "\\|"));
            }
        }
        page
    }

    fn render_tree(&self, inherited: &[Entry]) -> String {
        let own = self.render(&format!("## {}", format!("firestellar {}", self.path).trim()), &self.usage, inherited);
        own + &self.children("Commands").map(|child| child.render_tree(&self.entries)).collect::<String>()
    }
}

/// Outside code spans, Markdown would take `<` for a tag and `*` for emphasis.
fn escaped(text: &str) -> String {
    let part = |(at, part): (usize, &str)| match at % 2 {
        0 => part.replace('<', "\\<").replace('*', "\\*"),
        _ => part.to_owned(),
    };
    text.split('`').enumerate().map(part).collect::<Vec<_>>().join("`")
}

#[test]
fn the_command_reference_is_current() {
    let mut page = HEADER.to_owned() + &Help::of("").render_tree(&[]);
    page += "\n## Sources\n\n`fetch`, `extract`, `store` and `serve` each take any of these as `<SOURCE>`.\n";
    let fetch = Help::of("fetch");
    for source in fetch.children("Sources") {
        let title = source.path.replace("fetch", "###");
        page += &source.render(&title, &source.usage.replacen("fetch", "<VERB>", 1), &fetch.entries);
    }
    assert_current("docs/commands.md", &page);
}
