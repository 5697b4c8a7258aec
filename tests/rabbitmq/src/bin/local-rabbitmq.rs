//! `local-rabbitmq [COMMAND [ARGUMENT]..]`: starts RabbitMQ, and runs the command with the port as its first argument.
//! Without a command, it runs until it is interrupted.

use std::process::{Command, ExitCode};
use std::{env, thread};

use batchling_rabbitmq::RabbitMq;

fn main() -> ExitCode {
    let node = RabbitMq::start("");
    let Some(program) = env::args_os().nth(1) else {
        println!("RabbitMQ is listening on {}. Ctrl-C stops it and deletes its data.", node.url());
        loop {
            thread::park();
        }
    };
    let status = Command::new(program).arg(node.port().to_string()).args(env::args_os().skip(2)).status();
    if status.expect("starting the command").success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
