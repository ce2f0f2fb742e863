//! Clients that others wrote, in each of the four modes: grpcurl by reflection, and Python stubs from grpcio-tools.

use std::io::BufReader;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::binary::{Serve, ledgers};
use crate::support::process::{Running, python, run};

fn grpcurl(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("FIRESTELLAR_TEST_GRPCURL").unwrap_or("grpcurl".into()));
    command.args(["-plaintext", "-max-time", "90"]).args(arguments);
    command
}

fn output(mut command: Command) -> String {
    run(&mut command).succeeded().stdout
}

/// A client that prints responses as JSON.
struct Printer(Running, Box<dyn Iterator<Item = serde_json::Result<Value>>>);

impl Printer {
    fn start(mut command: Command) -> Self {
        let mut client = Running::start_with_stdout(&mut command, Stdio::piped());
        let printed = serde_json::Deserializer::from_reader(BufReader::new(client.child.stdout.take().unwrap()));
        Self(client, Box::new(printed.into_iter()))
    }

    /// Checks that the blocks of `numbers` come next, and returns the last cursor.
    fn expect(&mut self, step: &str, numbers: std::ops::RangeInclusive<u64>) -> Value {
        let check = |number: u64| {
            let response = self.1.next().unwrap_or_else(|| panic!("{}", self.0.stderr())).unwrap();
            let found = (&response["step"], &response["metadata"]["num"], &response["block"]["number"]);
            assert_eq!(found, (&json!(step), &json!(number.to_string()), &json!(number.to_string())));
            response["cursor"].clone()
        };
        numbers.map(check).last().unwrap()
    }

    fn expect_end(mut self) {
        assert!(self.1.next().is_none());
        self.0.wait().succeeded();
    }
}

async fn run_each_mode(client: impl Fn(&str, &str) -> Command) {
    let data = tempfile::tempdir().unwrap();
    let mut server = Serve::reader(data.path(), "--live-blocks 20", 2..=250).await;
    let address = server.address.to_string();
    let start = |request: Value| Printer::start(client(&address, &request.to_string()));

    let mut history = start(json!({ "start_block_num": 90, "stop_block_num": 110 }));
    let cursor = history.expect("STEP_NEW", 90..=110);
    history.expect_end();

    let mut into_live = start(json!({ "start_block_num": 190, "stop_block_num": 255 }));
    let mut live = start(json!({ "start_block_num": -1, "stop_block_num": 255 }));
    let mut resumed = start(json!({ "cursor": cursor, "stop_block_num": 255 }));
    let mut finals = start(json!({ "start_block_num": -2, "stop_block_num": 254, "final_blocks_only": true }));
    into_live.expect("STEP_NEW", 190..=250);
    live.expect("STEP_NEW", 249..=250);
    resumed.expect("STEP_NEW", 111..=250);
    finals.expect("STEP_FINAL", 248..=249);

    server.feed(ledgers(251..=260));
    for mut client in [into_live, live, resumed] {
        client.expect("STEP_NEW", 251..=255);
        client.expect_end();
    }
    finals.expect("STEP_FINAL", 250..=254);
    finals.expect_end();
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn grpcurl_runs_each_mode() {
    run_each_mode(|address, request| grpcurl(&["-d", request, address, "sf.firehose.v2.Stream/Blocks"])).await;
}

#[tokio::test]
#[ignore = "needs Python with grpcio-tools"]
async fn a_generated_python_client_runs_each_mode() {
    let (stubs, root) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let mut generate = python();
    generate.args(["-m", "grpc_tools.protoc", "-Iproto"]).current_dir(root);
    generate.args(["python", "grpc_python"].map(|kind| format!("--{kind}_out={}", stubs.path().display())));
    generate.args(["sf/firehose/v2/firehose.proto", "sf/stellar/type/v1/block.proto"]);
    output(generate);

    run_each_mode(|address, request| {
        let mut client = python();
        client.arg(root.join("tests/serve/client.py")).args([address, request]).env("PYTHONPATH", stubs.path());
        client
    })
    .await;
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn grpcurl_finds_every_service_and_filter_by_reflection() {
    let server = Serve::start("sample");
    server.client.wait_for_block(330).await;
    let address = &server.address.to_string();
    let call = |request: Value, method| -> Value {
        serde_json::from_str(&output(grpcurl(&["-d", &request.to_string(), address, method]))).unwrap()
    };

    let services = output(grpcurl(&[address, "list"]));
    for service in ["v2.Stream", "v2.Fetch", "v2.EndpointInfo", "v1.BlockStream", "v1.HeadInfo", "v1.Health"] {
        assert!(services.contains(service), "{services}");
    }
    assert_eq!(call(json!({}), "grpc.health.v1.Health/Check"), json!({ "status": "SERVING" }));
    let info = call(json!({}), "sf.firehose.v2.EndpointInfo/Info");
    assert_eq!((&info["chainName"], &info["firstStreamableBlockNum"]), (&json!("stellar-standalone"), &json!("2")));

    let mut request = json!({ "block_number": { "num": 100 } });
    assert!(call(request.clone(), "sf.firehose.v2.Fetch/Block")["block"]["transactions"].is_array());
    request["transforms"] = json!([{ "@type": "type.googleapis.com/firestellar.transform.v1.HeaderOnly" }]);
    assert!(call(request, "sf.firehose.v2.Fetch/Block")["block"]["transactions"].is_null());
}
