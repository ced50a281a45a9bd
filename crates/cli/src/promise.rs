//! Tests that the command line keeps all that it has promised, and that its examples parse.

use clap::{Arg, ArgAction, Command, CommandFactory, Parser};

use crate::Arguments;

fn commands() -> Vec<Command> {
    let mut gpulap = Arguments::command().disable_help_subcommand(true);
    gpulap.build();
    gpulap.get_subcommands().chain([&gpulap]).cloned().collect()
}

fn spelling(argument: &Arg) -> String {
    match (argument.get_long(), argument.get_short()) {
        (Some(long), _) => format!("--{long}"),
        (_, Some(short)) => format!("-{short}"),
        _ => format!("operand {}", argument.get_index().unwrap()),
    }
}

/// Lists what a script may rely on. Making the argument stricter in any way removes a line.
fn facts(argument: &Arg) -> Vec<String> {
    let counts = argument.get_num_args().unwrap();
    let mut facts = vec![format!("takes {}", counts.min_values())];
    facts.extend((counts.max_values() > 1).then(|| "takes many".into()));
    facts.extend(matches!(argument.get_action(), ArgAction::Append).then(|| "repeats".into()));
    facts.extend(argument.get_short().map(|short| format!("is -{short}")));
    if counts.takes_values() {
        let choices = argument.get_possible_values().into_iter();
        facts.extend(choices.map(|choice| format!("may be {}", choice.get_name())));
        let defaults = argument.get_default_values().iter();
        facts.extend(defaults.map(|default| format!("defaults to {}", default.display())));
    }
    facts
}

#[test]
fn no_command_flag_or_value_is_removed() {
    let mut lines = Vec::new();
    for command in commands() {
        let name = command.get_name();
        let shown = || command.get_arguments();
        let required: Vec<_> = shown().filter(|it| it.is_required_set()).map(spelling).collect();
        lines.push(format!("{name} requires [{}]", required.join(", ")));
        for argument in shown().filter(|it| !it.is_hide_set()) {
            let line = |fact| format!("{name} {} {fact}", spelling(argument));
            lines.extend(facts(argument).into_iter().map(line));
        }
    }
    gpulap_harness::keep_promise("command-line", lines).unwrap();
}

#[test]
fn every_help_has_examples_that_parse() {
    for command in commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let help = help.replace("\\\n", "");
        assert!(help.starts_with("Example") && help.lines().count() > 1, "{command}: {help}");
        for example in help.lines().skip(1) {
            let words = shlex::split(example).unwrap().into_iter();
            let ours = words.skip_while(|word| word != "gpulap").take_while(|word| word != ">");
            let parsed = Arguments::try_parse_from(ours);
            assert!(parsed.is_ok(), "{example}: {}", parsed.err().unwrap());
        }
    }
}
