//! The server against its OpenAPI description.

use serde_json::Value;

use super::Place;
use super::running::Running;
use super::visitor::Visitor;

const METHODS: [&str; 5] = ["delete", "get", "head", "post", "put"];

fn description() -> Value {
    serde_json::from_str(include_str!("../../../../comte-server/openapi.json")).unwrap()
}

/// Each request of a log was answered with a status that the description gives for its route and method.
#[track_caller]
pub fn assert_answers_are_described(log: &str) {
    let description = description();
    for line in log.lines() {
        let field = |name| line.split(' ').find_map(|field| field.strip_prefix(name));
        let (Some(method), Some(route), Some(status)) = (field("method="), field("route="), field("status=")) else {
            continue;
        };
        let path = &description["paths"][route.trim_start_matches("/models/{model}")];
        let operation = &path[method.to_lowercase()];
        let is_described = operation["responses"].get(status).is_some();
        assert!(is_described || (operation.is_null() && ["401", "404", "405"].contains(&status)), "{line}");
    }
}

#[test]
fn each_route_takes_the_described_methods_and_no_others() {
    let place = Place::small();
    let server = Running::start(&place, "");
    assert_eq!(server.json("GET /openapi.json"), description());
    for (path, item) in description()["paths"].as_object().unwrap() {
        let has = |method: &&str| item.get(method).is_some() || (*method == "head" && item.get("get").is_some());
        let described: Vec<&str> = METHODS.into_iter().filter(has).collect();
        let bases = if item.get("servers").is_some() { &[""][..] } else { &["", "/models/model"] };
        for base in bases {
            let (status, answer) = server.ask(&format!("PATCH {base}{}", path.replace(['{', '}'], "")), "");
            let allowed = answer.lines().find_map(|line| line.strip_prefix("allow: ")).unwrap().to_lowercase();
            let mut allowed: Vec<&str> = allowed.split(',').collect();
            allowed.sort();
            assert_eq!((status, &allowed), (405, &described), "{base}{path}");
        }
    }
}

#[test]
fn the_lists_have_the_described_fields() {
    let place = Place::small();
    let server = Running::start(&place, "");
    let visitor = Visitor::join(server.remote());
    visitor.remote.upload_data(&visitor.keys, "x", &visitor.encrypt(0)).unwrap();
    let data = format!("GET /v1/keys/{}/data", visitor.keys);
    for (request, schema, list) in [("GET /models", "Models", "models"), (&data, "Data", "data")] {
        let described = &description()["components"]["schemas"][schema]["properties"][list]["items"]["properties"];
        let answer = server.json(request);
        assert!(answer[list][0].as_object().unwrap().keys().eq(described.as_object().unwrap().keys()), "{answer}");
    }
}

#[test]
#[should_panic(expected = "status=418")]
fn an_answer_that_is_not_described_fails_a_test() {
    assert_answers_are_described("INFO answered method=GET route=/models/{model}/v1/client status=418");
}
