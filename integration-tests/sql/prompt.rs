//! The prompt, on a terminal of its own.

use super::shop;
use crate::support::{KillOnDrop, Project, eventually, output_of};
use std::{
    fs::File,
    io::{Read, Write},
    sync::mpsc::{self, Receiver},
};

struct Terminal {
    keyboard: File,
    screen: Receiver<u8>,
    shown: Vec<u8>,
    tine: KillOnDrop,
}

impl Terminal {
    fn open(project: &Project) -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        let mut command = project.command("sql job.yaml");
        command.env("HOME", project.path("")).env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        let keyboard = File::from(pty.master);
        let output = std::io::BufReader::new(keyboard.try_clone().unwrap());
        let (sender, screen) = mpsc::channel();
        std::thread::spawn(move || output.bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte)));
        let mut terminal = Self { keyboard, screen, shown: Vec::new(), tine: KillOnDrop(command.spawn().unwrap()) };
        terminal.answers("", "");
        terminal
    }

    /// Types, and waits for a text and the next prompt.
    #[track_caller]
    fn answers(&mut self, keys: &str, text: &str) {
        self.shown.clear();
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        eventually(text, || {
            self.shown.extend(self.screen.try_iter());
            String::from_utf8_lossy(&self.shown).split_once(text)?.1.contains("shop> ").then_some(())
        });
    }
}

#[test]
fn the_prompt_completes_names_outlives_a_mistake_and_remembers() {
    let project = shop("1,bakery,2.50\n2,bakery,1\n");
    let mut terminal = Terminal::open(&project);
    terminal.answers("\\d\r", "total: decimal(38,2)");
    terminal.answers("\\d tot\r", "totals, by shop");
    terminal.answers("SELECT length('a;\rb') * 111; -- a note\r", "444");
    terminal.answers("SELECT nothing;\r", "unknown column `nothing`");
    terminal.answers("SELECT total * 2\rFRO\t totals\t;\r", "7.00");
    terminal.keyboard.write_all(b"\x04").unwrap();
    assert!(terminal.tine.0.wait().unwrap().success());
    Terminal::open(&project).answers("\x1b[A\r", "7.00");

    let piped = output_of(&mut project.command("sql job.yaml"), "\u{FEFF}SELECT n\r\nFROM totals;\r\n".as_bytes());
    assert_eq!(piped, b"{\"n\":2}\n");
}
