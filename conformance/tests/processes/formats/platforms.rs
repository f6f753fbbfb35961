//! The same, in a DynamoDB table and in Durable Objects.

use mcpbelt_conformance::{Aws, OPENED, Worker, Workerd, objects_at};

use super::*;

const ADDRESS: &str = "dynamodb://notes";

async fn write_table(folder: &Path) {
    let (aws, name) = (Aws::start().unwrap(), json!({"TableName": "notes"}));
    fill(&aws.open(ADDRESS).await.unwrap(), folder).await;
    let only =
        |whole: &Value, keys: [&str; 3]| Value::from_iter(keys.map(|it| (it, whole[it].clone())));
    let described = aws.call("dynamodb:DescribeTable", name.clone()).unwrap()["Table"].take();
    let mut table = only(&described, ["TableName", "AttributeDefinitions", "KeySchema"]);
    let indexes = described["LocalSecondaryIndexes"].as_array().unwrap().iter();
    table["LocalSecondaryIndexes"] =
        indexes.map(|index| only(index, ["IndexName", "KeySchema", "Projection"])).collect();
    table["BillingMode"] = "PAY_PER_REQUEST".into();
    let scanned = aws.call("dynamodb:Scan", name).unwrap();
    assert_eq!(scanned.get("LastEvaluatedKey"), None);
    let dump = json!({"table": table, "items": scanned["Items"]});
    std::fs::write(folder.join("table.json"), format!("{dump}\n")).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs moto: use conformance/run"]
async fn the_dynamodb_table_of_every_release_goes_on() {
    for folder in samples("dynamodb", write_table).await.unwrap() {
        let dump = std::fs::read(folder.path().join("table.json")).unwrap();
        let (dump, aws): (Value, _) =
            (serde_json::from_slice(&dump).unwrap(), Aws::start().unwrap());
        aws.call("dynamodb:CreateTable", dump["table"].clone()).unwrap();
        for item in dump["items"].as_array().unwrap() {
            aws.call("dynamodb:PutItem", json!({"TableName": "notes", "Item": item})).unwrap();
        }
        go_on(&aws.open(ADDRESS).await.unwrap(), folder.path()).await;
    }
}

fn objects() -> (Workerd, Arc<dyn Store>) {
    let workerd = Worker { main: OPENED, ..Worker::new("fixtures", &[]) }.start().unwrap();
    let store = Arc::new(objects_at(workerd.ports()[0]));
    (workerd, store)
}

fn databases(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> {
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "sqlite"))
}

async fn write_objects(folder: &Path) {
    let (mut workerd, store) = objects();
    fill(&store, folder).await;
    workerd.kill().unwrap();
    for file in databases(&workerd.objects()) {
        let copy = folder.join(file.file_name().unwrap());
        rusqlite::Connection::open(file)
            .unwrap()
            .execute("VACUUM INTO ?1", [copy.to_str()])
            .unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn the_durable_objects_of_every_release_go_on() {
    for folder in samples("durable-objects", write_objects).await.unwrap() {
        let (mut workerd, store) = objects();
        workerd.kill().unwrap();
        _ = std::fs::remove_dir_all(workerd.objects());
        std::fs::create_dir(workerd.objects()).unwrap();
        for file in databases(folder.path()) {
            std::fs::copy(&file, workerd.objects().join(file.file_name().unwrap())).unwrap();
        }
        workerd.restart().unwrap();
        go_on(&store, folder.path()).await;
    }
}
